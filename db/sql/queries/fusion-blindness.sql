-- How much each sensor changes with each parameter; zero is blind.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       metric, condition AS parameter,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'fusion'
  AND split = 'all'
ORDER BY study, config_hash, variant, metric, condition;
