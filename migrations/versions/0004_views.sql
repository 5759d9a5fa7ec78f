-- The views that revision 0004 adds or changes. db/views.sql explains them.

CREATE VIEW v_budgets AS
SELECT r.run_id, b.method, b.reads, b.supervision, b.oracle, b.enforced,
       b.train_units, b.updates, b.parameters,
       b.samples, b.readout_supervision, b.readout_parameters, b.results_hash
FROM budgets b JOIN runs r ON r.id = b.run;

CREATE VIEW v_splits AS
SELECT d.name AS dataset, s.fingerprint AS dataset_fingerprint, s.split, s.unit, s.chosen_by,
       s.fingerprint = (SELECT l.fingerprint FROM datasets l WHERE l.name = d.name
                        ORDER BY l.created_at DESC, l.id DESC LIMIT 1) AS latest
FROM splits s JOIN (SELECT DISTINCT name, fingerprint FROM datasets) d ON d.fingerprint = s.fingerprint;

CREATE VIEW distinct_results AS
SELECT s.* FROM v_results s
WHERE NOT EXISTS (
    SELECT 1 FROM runs r
    JOIN budgets b ON b.run = r.id AND b.method = s.method AND b.results_hash IS NOT NULL
    JOIN runs o ON o.config_hash = r.config_hash AND o.study = r.study AND o.seed < r.seed
    JOIN budgets p ON p.run = o.id AND p.method = b.method AND p.results_hash = b.results_hash
    WHERE r.run_id = s.run_id AND o.precedence IS NOT NULL AND NOT o.archived
      AND NOT EXISTS (SELECT 1 FROM reruns WHERE run = o.id));

-- Only on postgresql
CREATE VIEW v_seed_summary AS
SELECT study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
       axis, level, population, denominator, oracle,
       count(*) AS n_seeds,
       (SELECT count(DISTINCT f.seed) + count(*) - count(f.seed) FROM runs f
        WHERE f.config_hash = s.config_hash AND f.study = s.study
          AND (f.status IN ('failed', 'lost')
               OR (f.tracked AND f.status = 'running' AND f.lease_expires_at < {now}))
          AND NOT f.archived
          AND NOT EXISTS (
              SELECT 1 FROM runs ok
              WHERE ok.config_hash = f.config_hash AND ok.seed = f.seed AND ok.study = f.study
                AND ok.precedence IS NOT NULL AND NOT ok.archived)) AS n_failed,
       count(nonfinite) AS n_nonfinite,
       CASE WHEN count(nonfinite) = 0
            THEN CAST(round(avg(CAST(CAST(value AS text) AS numeric)), 322) AS double precision)
       END AS mean,
       CASE WHEN count(nonfinite) = 0 AND count(*) > 1
            THEN CAST(least(round(stddev_samp(CAST(CAST(value AS text) AS numeric)), 322), 1.797e308)
                      AS double precision)
       END AS std,
       CASE WHEN count(*) FILTER (WHERE nonfinite = '-inf') = 0 THEN min(value) END AS min,
       CASE WHEN count(*) FILTER (WHERE nonfinite = 'inf') = 0 THEN max(value) END AS max,
       min(better) AS better,
       (SELECT count(*) FROM runs o JOIN results x ON x.run = o.id
        WHERE o.study = s.study AND o.config_hash = s.config_hash
          AND o.precedence IS NOT NULL AND NOT o.archived
          AND x.method = s.method AND x.metric = s.metric AND x.split = s.split
          AND x.condition = s.condition AND x.axis = s.axis AND x.level = coalesce(s.level, 0)
          AND EXISTS (
              SELECT 1 FROM reruns JOIN results y ON y.run = reruns.later
              WHERE reruns.run = x.run AND y.method = x.method AND y.metric = x.metric
                AND y.split = x.split AND y.condition = x.condition AND y.axis = x.axis)
       ) AS n_replaced
FROM distinct_results s
GROUP BY study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
         axis, level, population, denominator, oracle;

-- Only on sqlite
CREATE VIEW v_seed_summary AS
SELECT study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
       axis, level, population, denominator, oracle,
       n AS n_seeds,
       (SELECT count(DISTINCT f.seed) + count(*) - count(f.seed) FROM runs f
        WHERE f.config_hash = s.config_hash AND f.study = s.study
          AND (f.status IN ('failed', 'lost')
               OR (f.tracked AND f.status = 'running' AND f.lease_expires_at < {now}))
          AND NOT f.archived
          AND NOT EXISTS (
              SELECT 1 FROM runs ok
              WHERE ok.config_hash = f.config_hash AND ok.seed = f.seed AND ok.study = f.study
                AND ok.precedence IS NOT NULL AND NOT ok.archived)) AS n_failed,
       odd AS n_nonfinite,
       CASE WHEN odd = 0 THEN mean END AS mean,
       CASE WHEN odd > 0 OR n = 1 THEN NULL
            WHEN high = low THEN 0.0
            ELSE (high - low) * (
                SELECT sqrt((
                    sum(((y.value - s.low) / (s.high - s.low)) * ((y.value - s.low) / (s.high - s.low)))
                    - sum(((y.value - s.low) / (s.high - s.low)))
                      * sum(((y.value - s.low) / (s.high - s.low))) / s.n
                ) / (s.n - 1))
                FROM distinct_results y
                WHERE y.study IS s.study AND y.experiment IS s.experiment
                  AND y.config_hash IS s.config_hash AND y.dataset IS s.dataset
                  AND y.synthetic IS s.synthetic AND y.method IS s.method AND y.metric IS s.metric
                  AND y.split IS s.split AND y.condition IS s.condition AND y.axis IS s.axis
                  AND y.level IS s.level AND y.population IS s.population
                  AND y.denominator IS s.denominator AND y.oracle IS s.oracle)
       END AS std,
       CASE WHEN below = 0 THEN low END AS min,
       CASE WHEN above = 0 THEN high END AS max,
       better,
       (SELECT count(*) FROM runs o JOIN results x ON x.run = o.id
        WHERE o.study = s.study AND o.config_hash = s.config_hash
          AND o.precedence IS NOT NULL AND NOT o.archived
          AND x.method = s.method AND x.metric = s.metric AND x.split = s.split
          AND x.condition = s.condition AND x.axis = s.axis AND x.level = coalesce(s.level, 0)
          AND EXISTS (
              SELECT 1 FROM reruns JOIN results y ON y.run = reruns.later
              WHERE reruns.run = x.run AND y.method = x.method AND y.metric = x.metric
                AND y.split = x.split AND y.condition = x.condition AND y.axis = x.axis)
       ) AS n_replaced
FROM (
    SELECT study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
           axis, level, population, denominator, oracle,
           count(*) AS n, count(nonfinite) AS odd, min(better) AS better,
           min(value) AS low, max(value) AS high,
           CASE WHEN min(value) = max(value) THEN min(value) ELSE avg(value) END AS mean,
           count(*) FILTER (WHERE nonfinite = '-inf') AS below,
           count(*) FILTER (WHERE nonfinite = 'inf') AS above
    FROM distinct_results
    GROUP BY study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
             axis, level, population, denominator, oracle
) s;

CREATE VIEW v_runs AS
SELECT r.run_id, r.study, r.experiment,
       CASE WHEN (r.tracked AND r.status = 'running' AND r.lease_expires_at < {now}) THEN 'lost'
            WHEN r.ending_unknown THEN 'unknown' ELSE r.status END AS status,
       r.seed, r.config_hash, r.dataset, r.synthetic, r.archived,
       CASE WHEN NOT EXISTS (SELECT 1 FROM reruns WHERE run = r.id) THEN FALSE
            WHEN r.precedence IS NULL OR r.archived THEN TRUE
            ELSE NOT EXISTS (SELECT 1 FROM v_results WHERE run_id = r.run_id)
             AND NOT EXISTS (SELECT 1 FROM v_unit_results WHERE run_id = r.run_id)
             AND (SELECT count(*) FROM curves WHERE run = r.id)
                 = (SELECT count(*) FROM replaced_curves WHERE run = r.id)
       END AS superseded,
       r.owner, r.host, r.git_commit, r.git_dirty, r.attempts, {utc r.created_at} AS created_at,
       r.duration_s, r.error, r.dataset_fingerprint,
       coalesce(r.evaluates, u.run_id) AS upstream_run_id,
       r.device, r.threads, r.peak_memory_mb, r.priority, r.tracked, r.notes,
       r.precedence IS NOT NULL AS finished,
       CASE WHEN r.precedence IS NULL OR r.archived
                 OR NOT EXISTS (SELECT 1 FROM reruns WHERE run = r.id) THEN 0
            ELSE (SELECT count(*) FROM results WHERE run = r.id)
               - (SELECT count(*) FROM v_results WHERE run_id = r.run_id)
               + (SELECT count(*) FROM unit_results WHERE run = r.id)
               - (SELECT count(*) FROM v_unit_results WHERE run_id = r.run_id)
               + (SELECT count(*) FROM replaced_curves WHERE run = r.id)
       END AS n_replaced,
       {unsigned r.seed} AS seed_text, r.name
FROM runs r LEFT JOIN runs u ON u.id = r.upstream;
