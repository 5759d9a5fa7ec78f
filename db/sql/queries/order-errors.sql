-- NMSE of each executor on the fitting programs, dev, AB and BA.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       method, split, condition AS program, oracle,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'action-order'
  AND metric = 'nmse'
ORDER BY study, config_hash, variant, split, condition, method;
