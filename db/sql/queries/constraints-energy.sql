-- Energy residual and violations, beside the trajectory error.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       condition AS regime, method, metric, oracle,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'constraints'
  AND metric IN ('energy_ratio_residual', 'violation_rate', 'trajectory_error')
ORDER BY study, config_hash, variant, condition, method, metric;
