-- Same and wrong distance of each test entity, ranked within each seed.
SELECT study, substr(config_hash, 1, 8) AS config, variant, dataset, synthetic, seed, unit,
       min(value) FILTER (WHERE metric = 'same_distance') AS same_distance,
       min(value) FILTER (WHERE metric = 'wrong_distance') AS wrong_distance
FROM v_unit_results
WHERE experiment = 'sensor-consistency' AND split = 'test'
  AND method = 'cross-sensor' AND condition = ''
GROUP BY study, config_hash, variant, dataset, synthetic, seed, unit
ORDER BY study, config_hash, variant, seed, same_distance NULLS LAST, unit;
