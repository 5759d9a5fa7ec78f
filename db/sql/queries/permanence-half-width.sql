-- Error at the last hidden step, and gap length, by half-width.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic,
       metric, method, oracle, level AS half_width,
       CASE WHEN count(nonfinite) = 0 THEN avg(value) END AS mean,
       count(*) AS n_seeds, count(nonfinite) AS n_nonfinite, sum(n) AS trajectories
FROM v_results
WHERE experiment = 'permanence'
  AND axis = 'half_width' AND metric IN ('final_hidden_error', 'gap_steps')
GROUP BY study, config_hash, variant, dataset, synthetic, metric, method, oracle, level
ORDER BY study, config_hash, variant, metric, method, level;
