-- The predicted effect of the action, and the fit to the log. The true slope is 0.1.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       metric, method, oracle,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'intervention'
  AND axis = '' AND metric IN ('action_slope', 'r2')
ORDER BY study, config_hash, variant, metric, method;
