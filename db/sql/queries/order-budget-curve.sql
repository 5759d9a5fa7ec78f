-- Test error by updates, against each model's own zero-coordinate prediction.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic, method, oracle,
       (SELECT min(p.value_number) FROM v_params p JOIN v_runs r ON r.run_id = p.run_id
        WHERE r.config_hash = s.config_hash AND p.name = 'updates') AS updates,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary s
WHERE experiment = 'action-order'
  AND metric = 'zero_relative_mse'
ORDER BY study, method, updates, config_hash;
