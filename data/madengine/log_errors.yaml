# What madengine looks for in a model's log. `errors` and `benign` are plain texts, which a card or a context may
# replace (log_error_patterns) or add to (log_error_benign_patterns).
errors: [OutOfMemoryError, HIP out of memory, CUDA out of memory, "RuntimeError:", "AssertionError:", "ValueError:",
         SystemExit, "failed (exitcode:", Traceback (most recent call last), FAILED, "Exception:", "ImportError:",
         "ModuleNotFoundError:"]
benign: [Failed to establish connection to the metrics exporter agent,
         "RpcError: Running out of retries to initialize the metrics agent", Metrics will not be exported,
         FutureWarning, "Opened result file:", "SQLite3 generation ::", "rocpd_op:", "rpd_tracer:", "[rocprofv3]"]
# This regular expression matches rocprofv3's own messages.
profilers: '^(?:[EW][0-9]{8}.*generateRocpd|W[0-9]{8}.*simple_timer|E[0-9]{8}.*tool)\.cpp'
# A script that searches its own log for an error prints that error's text after one of these.
searches: [grep -q, Found error pattern]
