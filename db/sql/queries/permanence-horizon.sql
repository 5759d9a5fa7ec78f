-- Hidden error by horizon, with the gaps behind each point.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       metric, method, oracle, level AS horizon,
       CASE WHEN count(nonfinite) = 0 THEN avg(value) END AS mean,
       count(*) AS n_seeds, count(nonfinite) AS n_nonfinite, sum(n) AS gaps
FROM v_results
WHERE experiment = 'permanence'
  AND axis = 'horizon' AND metric IN ('hidden_error')
GROUP BY study, config_hash, variant, dataset, synthetic, metric, method, oracle, level
ORDER BY study, config_hash, variant, metric, method, level;
