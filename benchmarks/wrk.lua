-- Arguments: a file of paths, one a line, then the files of the bodies. Each body goes to every path, in turn.
local requests, turn = {}, 0

function init(files)
  for number = 2, #files do
    local body = io.open(files[number], "rb"):read("*a")
    for path in io.lines(files[1]) do
      table.insert(requests, wrk.format("POST", path, { ["Content-Type"] = "application/json" }, body))
    end
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failed, summary.duration, latency:percentile(99))
end
