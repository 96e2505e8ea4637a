-- HAProxy has no mirror, so these actions send meter a copy of each request in the background
-- and prepare its line for the log. They read the txn.meter_* variables that the config sets.

-- Copies that wait for a slow meter. Each holds buffers of tune.bufsize; past this, new ones drop.
local MAX_WAITING = 256
local TAP_TIMEOUT_MS = 10000
-- The tap refuses a longer header, and the whole copy with it.
local MAX_HEADER_BYTES = 8000

local token = os.getenv("METER_TAP_TOKEN")
local waiting = 0

-- Otherwise a client could send a value that the MCP server accepts and the tap refuses.
local function plain(value, unwanted)
    if value and (#value > MAX_HEADER_BYTES or value:find(unwanted)) then
        return "?"
    end
    return value
end

local function mcp_headers(txn)
    local sent, kept = txn.http:req_get_headers(), {}
    for _, name in ipairs({ "mcp-protocol-version", "mcp-method", "mcp-name" }) do
        kept[name] = plain(sent[name] and sent[name][0], "[^ -~]")
    end
    kept["mcp-session-id"] = sent["mcp-session-id"] and "present"
    return kept
end

local function customer(txn)
    local name = txn:get_var("txn.meter_customer")
    name = name and tostring(name)
    if name and utf8.len(name) and not name:find("%c") then
        return name
    end
end

local function send(request)
    local client = core.httpclient()
    local sent, reply = pcall(client.post, client, request)
    waiting = waiting - 1
    if not sent or reply.status ~= 204 then
        core.Warning("meter did not take a copy: " .. tostring(sent and reply.status or reply))
    end
end

core.register_action("meter_mirror", { "http-req" }, function(txn, tap, key_header)
    local now = core.now()
    local time = string.format("%d.%03d", now.sec, now.usec // 1000)
    txn:set_var("txn.meter_time", time)
    if txn.sf:method() ~= "POST" then
        return
    end
    if waiting >= MAX_WAITING then
        core.Warning("meter is not keeping up: a copy was dropped")
        return
    end

    local values = mcp_headers(txn)
    values["content-encoding"] = plain(txn.f:req_fhdr("content-encoding"), "[^ -~]")
    values[key_header] = plain(txn:get_var("txn.meter_key"), "%c")
    values["meter-token"] = token
    values["meter-request-id"] = txn:get_var("txn.meter_id")
    values["meter-time"] = time
    values["meter-customer"] = customer(txn)
    values["meter-server"] = txn:get_var("txn.meter_server")
    local headers = {}
    for name, value in pairs(values) do
        headers[name] = { value }
    end

    local request = {
        url = "http://" .. tap .. "/",
        headers = headers,
        body = txn.sf:req_body(),
        timeout = TAP_TIMEOUT_MS,
    }
    waiting = waiting + 1
    core.register_task(function() send(request) end)
end, 2)

local function json_member(name, text)
    return string.format('"%s":"%s"', name, (text:gsub('["\\]', "\\%0")))
end

core.register_action("meter_describe", { "http-req" }, function(txn)
    local headers = {}
    for name, value in pairs(mcp_headers(txn)) do
        headers[#headers + 1] = json_member(name, value)
    end
    txn:set_var("txn.meter_request", '{"method":"POST","headers":{' .. table.concat(headers, ",") .. "}}")

    local key = (plain(txn:get_var("txn.meter_key"), "%c") or ""):gsub("^[Bb][Ee][Aa][Rr][Ee][Rr] +", "")
    local key_sha256 = key ~= "" and txn.c:hex(txn.c:sha2(key, 256)):lower() or ""
    txn:set_var("txn.meter_sender",
        json_member("customer", customer(txn) or "") .. "," .. json_member("key_sha256", key_sha256))
end)
