-- R² of each readout, next to its control.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       condition AS quantity, method, oracle,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'probe'
  AND metric = 'r2'
ORDER BY study, config_hash, variant, condition, method;
