-- Hidden and reappearance error, identity switches and coverage.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       metric, method, oracle,
       mean, std, n_seeds, n_failed, n_nonfinite
FROM v_seed_summary
WHERE experiment = 'permanence'
  AND axis = '' AND condition = ''
  AND metric IN ('hidden_error', 'reappearance_error', 'switch_rate', 'coverage_90')
ORDER BY study, config_hash, variant, metric, method;
