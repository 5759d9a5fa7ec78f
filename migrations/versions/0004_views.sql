-- The views of schema 0004. db/views.sql explains the braces.

-- Private. The runs that are not in the bin.
CREATE VIEW kept_runs AS
SELECT * FROM runs WHERE binned_at IS NULL;

-- Private. What tells runs of one config and seed apart. An evaluation has its training run's.
CREATE VIEW marked_runs AS
SELECT r.id, r.study, r.config_hash, r.seed, r.created_at, r.precedence, r.archived,
       coalesce(g.value, '') AS "group", coalesce(t.name, r.name, p.value_text, '') AS name,
       coalesce(t.source, r.source, '') AS source, coalesce(t.code, r.code, '') AS code
FROM kept_runs r
LEFT JOIN runs t ON t.run_id = r.evaluates
LEFT JOIN tags g ON g.run = coalesce(t.id, r.id) AND g.name = 'group'
LEFT JOIN params p ON p.run = coalesce(t.id, r.id) AND p.name = 'run_name';

-- Private. Each run beside every later finished run of the same study, config and seed, with the
-- first thing that tells the two apart. NULL seeds never compare equal, so such runs have none.
CREATE VIEW later_runs AS
SELECT r.id AS run, later.id AS later, r.study, r.config_hash,
       r.precedence IS NOT NULL AS finished, r.archived,
       CASE WHEN later."group" <> r."group" THEN 'group' WHEN later.name <> r.name THEN 'name'
            WHEN later.source <> r.source THEN 'source' WHEN later.code <> r.code THEN 'code'
            ELSE '' END AS apart
FROM marked_runs r
JOIN marked_runs later
  ON later.config_hash = r.config_hash AND later.seed = r.seed AND later.study = r.study
WHERE NOT later.archived AND (later.precedence, later.id) > (r.created_at, r.id);

-- Private. The later runs that are the same thing again. Mended code is a rerun of one that failed.
CREATE VIEW reruns AS
SELECT run, later FROM later_runs WHERE apart = '' OR (apart = 'code' AND NOT finished);

-- Private. Two different runs that count, and would put one seed in a cell twice.
CREATE VIEW rivals AS
SELECT p.run, p.later, p.study, p.config_hash, p.apart
FROM later_runs p
WHERE p.finished AND NOT p.archived AND p.apart <> '' AND (
    EXISTS (SELECT 1 FROM curves x JOIN curves y ON y.method = x.method AND y.name = x.name
            WHERE x.run = p.run AND y.run = p.later AND NOT x.held AND NOT y.held)
    OR EXISTS (SELECT 1 FROM results x JOIN results y
               ON y.method = x.method AND y.metric = x.metric AND y.split = x.split
                  AND y.condition = x.condition AND y.axis = x.axis
               WHERE x.run = p.run AND y.run = p.later)
    OR EXISTS (SELECT 1 FROM unit_results x JOIN unit_results y
               ON y.method = x.method AND y.metric = x.metric AND y.split = x.split
                  AND y.condition = x.condition AND y.axis = x.axis
               WHERE x.run = p.run AND y.run = p.later));

-- Private. A config's runs are parted by whatever tells any of its rivals apart, by their groups,
-- and if they have no seed, by any mark. Usually nothing parts them, and `variant` is empty.
CREATE VIEW run_variants AS
SELECT r.id, r."group", r.name, r.source, r.code,
       (SELECT substr(
               CASE WHEN count(*) FILTER (WHERE apart = 'group') > 0 AND r."group" <> ''
                    THEN ', group=' || r."group" ELSE '' END
               || CASE WHEN count(*) FILTER (WHERE apart = 'name') > 0
                       THEN ', name=' || r.name ELSE '' END
               || CASE WHEN count(*) FILTER (WHERE apart = 'source') > 0
                       THEN ', source=' || r.source ELSE '' END
               || CASE WHEN count(*) FILTER (WHERE apart = 'code') > 0
                       THEN ', code=' || r.code ELSE '' END, 3)
        FROM (
            SELECT c.apart FROM rivals c WHERE c.study = r.study AND c.config_hash = r.config_hash
            UNION ALL
            SELECT CASE WHEN o."group" <> r."group" THEN 'group'
                        WHEN o.seed IS NOT NULL OR r.seed IS NOT NULL THEN ''
                        WHEN o.name <> r.name THEN 'name' WHEN o.source <> r.source THEN 'source'
                        WHEN o.code <> r.code THEN 'code' END
            FROM marked_runs o
            WHERE (r."group" <> '' OR r.seed IS NULL) AND o.precedence IS NOT NULL
              AND o.study = r.study AND o.config_hash = r.config_hash AND NOT o.archived
        ) reasons) AS variant
FROM marked_runs r;

-- Private. The curves that a rerun has too, unless only an unfinished attempt of it has logged them.
CREATE VIEW replaced_curves AS
SELECT c.run, c.id AS curve
FROM curves c
WHERE NOT c.held AND EXISTS (
    SELECT 1 FROM reruns JOIN curves y ON y.run = reruns.later
    WHERE reruns.run = c.run AND y.method = c.method AND y.name = c.name AND NOT y.held);

CREATE VIEW v_params AS
SELECT r.run_id, p.name, p.value_text, p.value_number
FROM params p JOIN kept_runs r ON r.id = p.run;

CREATE VIEW v_tags AS
SELECT r.run_id, t.name, t.value
FROM tags t JOIN kept_runs r ON r.id = t.run;

CREATE VIEW v_budgets AS
SELECT r.run_id, b.method, b.reads, b.supervision, b.oracle, b.enforced,
       b.train_units, b.updates, b.parameters,
       b.samples, b.readout_supervision, b.readout_parameters, b.readout_reduction, b.results_hash,
       b.planner, b.candidates, b.rounds, b.model_calls
FROM budgets b JOIN kept_runs r ON r.id = b.run;

CREATE VIEW v_splits AS
SELECT d.name AS dataset, s.fingerprint AS dataset_fingerprint, s.split, s.unit, s.chosen_by,
       s.fingerprint = (SELECT l.fingerprint FROM datasets l WHERE l.name = d.name
                        ORDER BY l.created_at DESC, l.id DESC LIMIT 1) AS latest
FROM splits s JOIN (SELECT DISTINCT name, fingerprint FROM datasets) d ON d.fingerprint = s.fingerprint;


-- The results of the runs that have finished and are not archived, but for those that a rerun has
-- measured again. A sweep along an axis, or a set of units, is replaced as a whole.
CREATE VIEW v_results AS
SELECT r.run_id, r.study, r.experiment, r.config_hash, r.dataset, r.synthetic, r.seed,
       x.method, x.metric, x.split, x.condition, x.axis,
       CASE WHEN x.axis <> '' THEN x.level END AS level,
       x.value, x.nonfinite, nullif(x.n, -1) AS n, x.population, x.denominator,
       coalesce(b.oracle, FALSE) AS oracle, x.better,
       (SELECT variant FROM run_variants WHERE id = r.id) AS variant
FROM results x
JOIN kept_runs r ON r.id = x.run
LEFT JOIN budgets b ON b.run = x.run AND b.method = x.method
WHERE r.precedence IS NOT NULL AND NOT r.archived AND NOT EXISTS (
    SELECT 1 FROM reruns JOIN results y ON y.run = reruns.later
    WHERE reruns.run = x.run AND y.method = x.method AND y.metric = x.metric
      AND y.split = x.split AND y.condition = x.condition AND y.axis = x.axis);

CREATE VIEW v_unit_results AS
SELECT r.run_id, r.study, r.experiment, r.config_hash, r.dataset, r.synthetic, r.seed,
       x.method, x.metric, x.split, x.condition, x.axis,
       CASE WHEN x.axis <> '' THEN x.level END AS level,
       x.value, x.nonfinite, nullif(x.n, -1) AS n, x.population, x.denominator,
       coalesce(b.oracle, FALSE) AS oracle, x.better, x.unit,
       (SELECT variant FROM run_variants WHERE id = r.id) AS variant
FROM unit_results x
JOIN kept_runs r ON r.id = x.run
LEFT JOIN budgets b ON b.run = x.run AND b.method = x.method
WHERE r.precedence IS NOT NULL AND NOT r.archived AND NOT EXISTS (
    SELECT 1 FROM reruns JOIN unit_results y ON y.run = reruns.later
    WHERE reruns.run = x.run AND y.method = x.method AND y.metric = x.metric
      AND y.split = x.split AND y.condition = x.condition AND y.axis = x.axis);

-- Private. Those results, but for a seed whose method has the very results of a lower seed's on a
-- dataset's own splits. One set of weights is one seed.
CREATE VIEW distinct_results AS
SELECT s.* FROM v_results s
WHERE NOT EXISTS (
    SELECT 1 FROM kept_runs r
    JOIN budgets b ON b.run = r.id AND b.method = s.method AND b.results_hash IS NOT NULL
    JOIN kept_runs o ON o.config_hash = r.config_hash AND o.study = r.study AND o.seed < r.seed
    JOIN budgets p ON p.run = o.id AND p.method = b.method AND p.results_hash = b.results_hash
    WHERE r.run_id = s.run_id AND o.precedence IS NOT NULL AND NOT o.archived
      AND NOT EXISTS (SELECT 1 FROM reruns WHERE run = o.id)
      AND (SELECT variant FROM run_variants WHERE id = o.id) = s.variant);

-- Private. The runs that failed, or whose ending is unknown, and whose seed no other run supplies.
CREATE VIEW left_out AS
SELECT r.study, r.config_hash, r.seed, NOT r.ending_unknown AS failed,
       (SELECT variant FROM run_variants WHERE id = r.id) AS variant
FROM kept_runs r
WHERE NOT r.archived AND r.precedence IS NULL
  AND (r.status IN ('failed', 'lost') OR r.ending_unknown
       OR (r.tracked AND r.status = 'running' AND r.lease_expires_at < {now}))
  AND NOT EXISTS (
      SELECT 1 FROM kept_runs ok
      WHERE ok.config_hash = r.config_hash AND ok.seed = r.seed AND ok.study = r.study
        AND ok.precedence IS NOT NULL AND NOT ok.archived
        AND (SELECT variant FROM run_variants WHERE id = ok.id)
            = (SELECT variant FROM run_variants WHERE id = r.id));


-- Only on postgresql. It sums through numeric, since with doubles the square of one huge value
-- fails the whole query. A failed run without a seed counts once in n_failed.
CREATE VIEW v_seed_summary AS
SELECT study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
       axis, level, population, denominator, oracle,
       count(*) AS n_seeds,
       (SELECT count(DISTINCT f.seed) + count(*) - count(f.seed) FROM left_out f
        WHERE f.study = s.study AND f.config_hash = s.config_hash AND f.variant = s.variant
          AND f.failed) AS n_failed,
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
       (SELECT count(*) FROM kept_runs o JOIN results x ON x.run = o.id
        WHERE o.study = s.study AND o.config_hash = s.config_hash
          AND o.precedence IS NOT NULL AND NOT o.archived
          AND x.method = s.method AND x.metric = s.metric AND x.split = s.split
          AND x.condition = s.condition AND x.axis = s.axis AND x.level = coalesce(s.level, 0)
          AND EXISTS (
              SELECT 1 FROM reruns JOIN results y ON y.run = reruns.later
              WHERE reruns.run = x.run AND y.method = x.method AND y.metric = x.metric
                AND y.split = x.split AND y.condition = x.condition AND y.axis = x.axis)
          AND (SELECT variant FROM run_variants WHERE id = o.id) = s.variant
       ) AS n_replaced,
       variant,
       (SELECT count(DISTINCT f.seed) - count(DISTINCT f.seed) FILTER (WHERE f.failed)
               + count(*) FILTER (WHERE f.seed IS NULL AND NOT f.failed)
        FROM left_out f
        WHERE f.study = s.study AND f.config_hash = s.config_hash AND f.variant = s.variant
       ) AS n_unfinished
FROM distinct_results s
GROUP BY study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
         axis, level, population, denominator, oracle, variant;

-- Only on sqlite, which has no stddev. Sums of values moved into [0, 1] neither cancel nor
-- overflow. It uses no window, through which a filter would not reach the indexes.
CREATE VIEW v_seed_summary AS
SELECT study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
       axis, level, population, denominator, oracle,
       n AS n_seeds,
       (SELECT count(DISTINCT f.seed) + count(*) - count(f.seed) FROM left_out f
        WHERE f.study = s.study AND f.config_hash = s.config_hash AND f.variant = s.variant
          AND f.failed) AS n_failed,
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
                  AND y.denominator IS s.denominator AND y.oracle IS s.oracle
                  AND y.variant = s.variant)
       END AS std,
       CASE WHEN below = 0 THEN low END AS min,
       CASE WHEN above = 0 THEN high END AS max,
       better,
       (SELECT count(*) FROM kept_runs o JOIN results x ON x.run = o.id
        WHERE o.study = s.study AND o.config_hash = s.config_hash
          AND o.precedence IS NOT NULL AND NOT o.archived
          AND x.method = s.method AND x.metric = s.metric AND x.split = s.split
          AND x.condition = s.condition AND x.axis = s.axis AND x.level = coalesce(s.level, 0)
          AND EXISTS (
              SELECT 1 FROM reruns JOIN results y ON y.run = reruns.later
              WHERE reruns.run = x.run AND y.method = x.method AND y.metric = x.metric
                AND y.split = x.split AND y.condition = x.condition AND y.axis = x.axis)
          AND (SELECT variant FROM run_variants WHERE id = o.id) = s.variant
       ) AS n_replaced,
       variant,
       (SELECT count(DISTINCT f.seed) - count(DISTINCT f.seed) FILTER (WHERE f.failed)
               + count(*) FILTER (WHERE f.seed IS NULL AND NOT f.failed)
        FROM left_out f
        WHERE f.study = s.study AND f.config_hash = s.config_hash AND f.variant = s.variant
       ) AS n_unfinished
FROM (
    SELECT study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
           axis, level, population, denominator, oracle, variant,
           count(*) AS n, count(nonfinite) AS odd, min(better) AS better,
           min(value) AS low, max(value) AS high,
           CASE WHEN min(value) = max(value) THEN min(value) ELSE avg(value) END AS mean,
           count(*) FILTER (WHERE nonfinite = '-inf') AS below,
           count(*) FILTER (WHERE nonfinite = 'inf') AS above
    FROM distinct_results
    GROUP BY study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
             axis, level, population, denominator, oracle, variant
) s;


CREATE VIEW v_curves AS
SELECT r.run_id, c.method, c.name, p.step, p.value, p.nonfinite, p.logged_at
FROM curve_points p JOIN curves c ON c.id = p.curve JOIN kept_runs r ON r.id = c.run
WHERE NOT c.held;

CREATE VIEW v_curve_summary AS
SELECT r.run_id, c.method, c.name,
       (SELECT count(*) FROM curve_points p WHERE p.curve = c.id) AS n_points,
       (SELECT count(nonfinite) FROM curve_points p WHERE p.curve = c.id) AS n_nonfinite,
       (SELECT max(step) FROM curve_points p WHERE p.curve = c.id) AS last_step,
       (SELECT value FROM curve_points p WHERE p.curve = c.id ORDER BY step DESC LIMIT 1) AS last,
       (SELECT nonfinite FROM curve_points p WHERE p.curve = c.id ORDER BY step DESC LIMIT 1)
           AS last_nonfinite,
       (SELECT CASE WHEN count(*) FILTER (WHERE nonfinite = '-inf') = 0 THEN min(value) END
        FROM curve_points p WHERE p.curve = c.id) AS min,
       (SELECT CASE WHEN count(*) FILTER (WHERE nonfinite = 'inf') = 0 THEN max(value) END
        FROM curve_points p WHERE p.curve = c.id) AS max,
       c.id IN (SELECT curve FROM replaced_curves WHERE run = c.run) AS replaced
FROM curves c JOIN kept_runs r ON r.id = c.run
WHERE NOT c.held;

CREATE VIEW v_abandoned_points AS
SELECT r.run_id, p.attempt, p.method, p.name, p.step, p.value, p.nonfinite, p.logged_at,
       CAST('abandoned' AS text) AS reason
FROM abandoned_points p JOIN kept_runs r ON r.id = p.run
UNION ALL
SELECT r.run_id, c.attempt, c.method, c.name, p.step, p.value, p.nonfinite, p.logged_at, 'held'
FROM curve_points p JOIN curves c ON c.id = p.curve JOIN kept_runs r ON r.id = c.run
WHERE c.held
UNION ALL
SELECT r.run_id, p.attempt, p.method, p.name, p.step, p.value, p.nonfinite,
       nullif(p.logged_at, 0), p.reason
FROM repeated_points p JOIN kept_runs r ON r.id = p.run;

-- Private. Media and versions of artifacts, but for those of a step that a later attempt logged
-- again, or went back before. One that logged no point or result has not gone back.
CREATE VIEW standing_files AS
SELECT f.run, f.kind, f.method, f.name, f.step, f.attempt, f.position, f.sha256, f.media_type,
       f.caption, f.set_at
FROM step_files f JOIN kept_runs r ON r.id = f.run
WHERE f.attempt >= r.attempts OR NOT EXISTS (
    SELECT 1 FROM step_files g
    WHERE g.run = f.run AND g.kind = f.kind AND g.method = f.method AND g.name = f.name
      AND g.step <= f.step AND g.attempt > f.attempt
      AND (g.step = f.step OR NOT EXISTS (
          SELECT 1 FROM attempts a WHERE a.run = g.run AND a.number = g.attempt AND NOT a.worked)));

CREATE VIEW v_media AS
SELECT r.run_id, f.method, f.name, f.step, f.position, f.kind, f.media_type, f.caption,
       b.size_bytes, f.sha256, f.set_at AS logged_at
FROM standing_files f JOIN kept_runs r ON r.id = f.run JOIN blobs b ON b.sha256 = f.sha256
WHERE f.kind <> 'artifact';

CREATE VIEW v_artifacts AS
SELECT r.run_id, a.name, CAST(NULL AS bigint) AS step, b.size_bytes, a.sha256, a.set_at AS logged_at
FROM artifacts a JOIN kept_runs r ON r.id = a.run JOIN blobs b ON b.sha256 = a.sha256
UNION ALL
SELECT r.run_id, f.name, f.step, b.size_bytes, f.sha256, f.set_at
FROM standing_files f JOIN kept_runs r ON r.id = f.run JOIN blobs b ON b.sha256 = f.sha256
WHERE f.kind = 'artifact';

CREATE VIEW v_usage AS
SELECT r.run_id, u.attempt, u.name, u.logged_at, u.value
FROM usage u JOIN kept_runs r ON r.id = u.run;


-- A script that has stopped renewing its lease is lost, whether or not any worker has noticed.
-- A run is superseded if it has a rerun, and no result or curve of its own is left in the tables.
CREATE VIEW v_runs AS
SELECT r.run_id, r.study, r.experiment,
       CASE WHEN (r.tracked AND r.status = 'running' AND r.lease_expires_at < {now}) THEN 'lost'
            WHEN r.ending_unknown THEN 'unknown' ELSE r.status END AS status,
       r.seed, r.config_hash, r.dataset, r.synthetic, r.archived,
       CASE WHEN NOT EXISTS (SELECT 1 FROM reruns WHERE run = r.id) THEN FALSE
            WHEN r.precedence IS NULL OR r.archived THEN TRUE
            ELSE NOT EXISTS (SELECT 1 FROM v_results WHERE run_id = r.run_id)
             AND NOT EXISTS (SELECT 1 FROM v_unit_results WHERE run_id = r.run_id)
             AND (SELECT count(*) FROM curves WHERE run = r.id AND NOT held)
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
       {unsigned r.seed} AS seed_text, r.name, r.code, r.source,
       (SELECT variant FROM run_variants WHERE id = r.id) AS variant
FROM kept_runs r LEFT JOIN runs u ON u.id = r.upstream;

-- A run's own row stands for its latest attempt until that is copied to `attempts`.
CREATE VIEW v_attempts AS
SELECT r.run_id, a.number AS attempt,
       CASE WHEN a.status = 'running' AND a.lease_expires_at < {now} THEN 'lost' ELSE a.status END
           AS status,
       {utc a.started_at} AS started_at, {utc a.finished_at} AS finished_at,
       a.duration_s, a.host, a.git_commit, a.git_dirty, a.command, a.error, a.traceback
FROM attempts a JOIN kept_runs r ON r.id = a.run
UNION ALL
SELECT r.run_id, r.attempts,
       CASE WHEN (r.tracked AND r.status = 'running' AND r.lease_expires_at < {now}) THEN 'lost'
            WHEN r.ending_unknown THEN 'unknown' ELSE r.status END,
       {utc r.started_at}, {utc r.finished_at},
       r.duration_s, r.host, r.git_commit, r.git_dirty, r.command, r.error, r.traceback
FROM kept_runs r
WHERE r.attempts > 0 AND r.status <> 'queued'
  AND NOT EXISTS (SELECT 1 FROM attempts a WHERE a.run = r.id AND a.number = r.attempts);
