-- Each service's 20 functions with the most CPU time of their own.
--   clickhouse-client --param_hours=24 <top.sql
SELECT
    service,
    function,
    sumIf(seconds, function = functions[1]) AS self_seconds,
    sum(seconds) AS total_seconds
FROM otel.sframe_samples
-- A function that recurses counts once.
ARRAY JOIN arrayDistinct(functions) AS function
WHERE time > now() - toIntervalHour({hours:UInt32})
GROUP BY service, function
ORDER BY service, self_seconds DESC, function
LIMIT 20 BY service
