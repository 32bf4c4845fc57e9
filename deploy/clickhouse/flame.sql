-- Folded stacks, each under its service. The service is a LIKE pattern, so % gives all.
--   clickhouse-client --param_hours=24 --param_service=% <flame.sql | sframe report - -o flame.svg
SELECT concat(stack, ' ', toString(sum(samples)))
FROM otel.sframe_samples
ARRAY JOIN [arrayStringConcat(
    arrayMap(name -> replaceAll(name, ';', ':'), arrayPushFront(arrayReverse(functions), service)), ';'
)] AS stack
WHERE time > now() - toIntervalHour({hours:UInt32}) AND service LIKE {service:String}
GROUP BY stack
ORDER BY stack
FORMAT LineAsString
