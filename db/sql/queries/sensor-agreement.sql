-- The gap beside the within-group gap and the shuffled control.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       method, metric, oracle,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'sensor-consistency' AND split = 'test'
  AND condition = ''
  AND metric IN ('gap', 'within_group_gap', 'median_ratio', 'wins',
                 'same_distance', 'wrong_distance', 'population_distance')
ORDER BY study, config_hash, variant, method, metric;
