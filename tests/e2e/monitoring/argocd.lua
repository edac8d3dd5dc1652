-- Runs health scripts with what Argo CD gives them. The test appends the calls.
assert(_VERSION == "Lua 5.1", _VERSION)

---@type table<string, boolean>
local withheld = {string = true, math = true, io = true, os = true, debug = true, coroutine = true, _G = true}
-- Without the string library, strings have no methods either.
debug.setmetatable("", nil)

---@param format string
---@param time? integer
---@return string|osdate
local function date(format, time)
  -- Argo CD ignores "!" when it is given a time.
  return os.date(time and string.gsub(format, "^!", "") or format, time)
end

---@param name string
---@return table<string, function>
local function require_os(name)
  assert(name == "os", name)
  return {time = os.time, date = date}
end

--- Prints the verdict of a script on an object.
---@param script string
---@param object table
function judge(script, object) ---@diagnostic disable-line: lowercase-global
  ---@type table<string, any>
  local globals = {}
  for name, value in pairs(_G) do
    globals[name] = not withheld[name] and value or nil
  end
  globals.obj, globals.require = object, require_os
  ---@type {status: string, message?: string}
  local health = setfenv(assert(loadstring(script, "health")), globals)()
  print(health.message and health.status .. " " .. health.message or health.status)
end
