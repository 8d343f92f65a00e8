-- For wrk: asks for the known pages in turn, and counts every other reply as an error.
local requests, known, n, threads = {}, {}, 0, {}
bad = 0
function setup(thread) table.insert(threads, thread) end
function init(args)
  for i = 0, tonumber(args[2]) - 1 do
    local file = io.open(args[1] .. "/" .. i .. ".txt")
    known[file:read("*a")] = true
    file:close()
    requests[i + 1] = wrk.format("GET", args[4] .. i .. ".txt", {Host = args[3]})
  end
end
function request() n = n % #requests + 1; return requests[n] end
function response(status, headers, body)
  if status ~= 200 or not known[body] then bad = bad + 1 end
end
function done(s, latency)
  local e = s.errors
  print("RESULT", s.requests, s.duration, latency:percentile(99),
        e.connect + e.read + e.write + e.timeout + threads[1]:get("bad"))
end
