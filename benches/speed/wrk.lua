-- Posts the files that follow `--` in turn, and prints the count, the errors and the p99 in microseconds.

---@type string[]
local requests = {}
local sent = 0

---@param files string[]
function init(files)
  for index, file in ipairs(files) do
    local body = assert(io.open(file)):read("*a")
    requests[index] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end

---@return string
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

---@param summary {requests: integer, duration: integer, errors: table<string, integer>}
---@param latency {percentile: fun(self: any, percent: number): number}
function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do
    errors = errors + count
  end
  print(('{"requests":%d,"duration":%d,"errors":%d,"p99":%d}'):format(
    summary.requests, summary.duration, errors, latency:percentile(99)))
end
