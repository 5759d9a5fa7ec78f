-- NMMSE of each branch, with the population at 1.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       method, condition AS panel, oracle,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'sensor-consistency' AND split = 'test'
  AND metric = 'nmmse'
ORDER BY study, config_hash, variant, method, condition;
