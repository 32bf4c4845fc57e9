-- The other queries read this view. An agent repeats a request whose answer it has missed, under
-- the same ids. No two rows of one request are equal, so here a repeat counts once.
CREATE VIEW IF NOT EXISTS otel.sframe_samples AS
SELECT DISTINCT
    Timestamp AS time,
    ProfileId AS profile,
    ServiceName AS service,
    ResourceAttributes AS labels,
    SampleAttributes['thread.name'] AS thread,
    -- Leaf first.
    FunctionNames AS functions,
    Addresses AS addresses,
    LineNumbers AS lines,
    MappingFileNames AS binaries,
    FileNames AS files,
    Values[1] AS samples,
    Values[1] * Period / 1e9 AS seconds
FROM otel.otel_profiles
WHERE ScopeName = 'sframe' AND SampleType = 'samples'
