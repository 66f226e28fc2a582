std = "lua51"
max_line_length = 100
files["src/redis"] = {read_globals = {"redis", "struct", "KEYS", "ARGV"}}
files["bench"] = {allow_defined_top = true, ignore = {"131"}, read_globals = {"wrk", "redis", "KEYS", "ARGV"}}
