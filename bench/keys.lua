-- For wrk: cycles through KEYS API keys of 16 bytes, in a scattered order.
local requests, count, last = {}, 0, 0

function init(args)
  count = tonumber(args[1])
  for i = 1, count do
    requests[i] = wrk.format("GET", "/", {["X-Api-Key"] = string.format("key-%012d", i)})
  end
end

function request()
  last = (last + 7919) % count
  return requests[last + 1]
end
