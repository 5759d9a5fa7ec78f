-- Test NMSE by sensor, belief family and training.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic, method, oracle,
       (SELECT min(p.value_text) FROM v_params p JOIN v_runs r ON r.run_id = p.run_id
        WHERE r.config_hash = s.config_hash AND p.name = 'belief') AS belief,
       (SELECT min(p.value_text) FROM v_params p JOIN v_runs r ON r.run_id = p.run_id
        WHERE r.config_hash = s.config_hash AND p.name = 'training') AS training,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary s
WHERE experiment = 'fusion'
  AND metric = 'nmse' AND split = 'test' AND condition = ''
ORDER BY study, method, belief, training, config_hash;
