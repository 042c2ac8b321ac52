-- All that holdfast does in Redis. docs/store.md lists the keys.
--
-- KEYS[1] is the store's stamp, ARGV[1] a verb, and ARGV[2] the stamp that the caller knows. The
-- answer is an array that starts with a status.
--
-- Redis runs a script alone, but does not undo one that fails, and serves nobody meanwhile. So a
-- commit is first written down as pieces of bounded size, then made by one HSET of the space's
-- head, and only then applied, a piece per call. Applying a piece again does no harm, and whoever
-- finds a commit pending finishes it before doing anything else with that space.
--
-- A reader that needs several pages pins its version. Until it is done, each commit saves what it
-- overwrites for that pin. Pins reach neither the append-only file nor the replicas.
--
-- No key is empty, so each collection has the member '' to prove that Redis has not evicted it.

local call = redis.call
local prefix = KEYS[1]:sub(1, -#'store' - 1)
local spaces, leases = prefix .. 'spaces', prefix .. 'leases'

local MISSING = string.rep('0', 32) -- the claim of a space that does not exist
local PAGE_BYTES = 1024 * 1024
local NAMES_A_PAGE = 512
local PINS_MAX = 32
local PIN_MS = 60 * 1000

local verbs = {}

local function space_of(name)
  local s = {name = name}
  for _, kind in ipairs({'head', 'values', 'order', 'redo', 'pins'}) do
    s[kind] = prefix .. kind .. ':' .. name
  end
  local head = call('HMGET', s.head, 'claim', 'pending', 'applied', 'pieces')
  s.claim, s.pending = head[1] or MISSING, head[2]
  s.applied, s.pieces = tonumber(head[3]), tonumber(head[4])

  local values, order = call('HLEN', s.values), call('ZCARD', s.order)
  if s.claim == MISSING then
    s.is_whole = values <= 1 and order <= 1
  else
    s.is_whole = call('HEXISTS', s.values, '') == 1 and call('ZSCORE', s.order, '')
      and (s.pending or values == order)
  end
  return s
end

-- Redis refuses a script for lack of memory only at its first write, and never for a deletion.
local function go_on_without_memory(s)
  call('HDEL', s.head, '')
end

local function call_with(command, key, items)
  if #items > 0 then
    call(command, key, unpack(items))
  end
end

local function create(s)
  if s.claim == MISSING then
    call('HSET', s.values, '', '')
    call('ZADD', s.order, 0, '')
    call('ZADD', spaces, 0, s.name)
  end
end

-- Pins ------------------------------------------------------------------------------------------

-- A hash of the values as they were, '' for none, and of the number of readers; and their order.
local function pin_keys(s, claim)
  return prefix .. 'pinned-values:' .. claim .. s.name, prefix .. 'pinned-order:' .. claim .. s.name
end

local function live_pins(s)
  local live = {}
  for _, claim in ipairs(call('SMEMBERS', s.pins)) do
    if call('EXISTS', pin_keys(s, claim)) == 2 then
      live[#live + 1] = claim
    else
      call('SREM', s.pins, claim)
    end
  end
  return live
end

local function prolong(s, claim)
  for _, key in ipairs({s.pins, pin_keys(s, claim)}) do
    call('PEXPIRE', key, PIN_MS)
  end
end

local function pin(s)
  go_on_without_memory(s)
  local values, order = pin_keys(s, s.claim)
  if #live_pins(s) >= PINS_MAX and call('EXISTS', values) == 0 then
    return false
  end
  call('HINCRBY', values, '', 1)
  call('ZADD', order, 0, '')
  call('SADD', s.pins, s.claim)
  prolong(s, s.claim)
  return true
end

local function unpin(s, claim)
  go_on_without_memory(s)
  local values, order = pin_keys(s, claim)
  if call('HINCRBY', values, '', -1) <= 0 then
    call('UNLINK', values, order)
    call('SREM', s.pins, claim)
  end
end

local function save_for_pins(s, keys)
  redis.set_repl(redis.REPL_NONE)
  local pins = live_pins(s)
  local old = #pins > 0 and call('HMGET', s.values, unpack(keys))
  for _, claim in ipairs(pins) do
    local values, order = pin_keys(s, claim)
    local saved, ranks = {}, {}
    for i, known in ipairs(call('HMGET', values, unpack(keys))) do
      if not known then
        saved[#saved + 1], saved[#saved + 2] = keys[i], old[i] or ''
        ranks[#ranks + 1], ranks[#ranks + 2] = '0', keys[i]
      end
    end
    call_with('ZADD', order, ranks)
    call_with('HSET', values, saved)
  end
  redis.set_repl(redis.REPL_ALL)
end

-- Writing ---------------------------------------------------------------------------------------

local function apply(s, piece)
  local keys, latest, at = {}, {}, 1
  while at <= #piece do
    local key, value
    key, value, at = struct.unpack('>I4c0I4c0', piece, at)
    if not latest[key] then
      keys[#keys + 1] = key
    end
    latest[key] = value
  end
  local puts, ranks, deletions = {}, {}, {}
  for _, key in ipairs(keys) do
    if latest[key] == '' then
      deletions[#deletions + 1] = key
    else
      puts[#puts + 1], puts[#puts + 2] = key, latest[key]
      ranks[#ranks + 1], ranks[#ranks + 2] = '0', key
    end
  end
  if #keys > 0 then
    save_for_pins(s, keys)
  end
  call_with('HSET', s.values, puts)
  call_with('ZADD', s.order, ranks)
  call_with('HDEL', s.values, deletions)
  call_with('ZREM', s.order, deletions)
end

-- Returns whether the pending commit is now applied whole.
local function apply_next(s, piece)
  apply(s, piece)
  if s.applied + 1 < s.pieces then
    call('HSET', s.head, 'applied', s.applied + 1)
    return false
  end
  call('HDEL', s.head, 'pending', 'applied', 'pieces')
  call('UNLINK', s.redo) -- and with it the pieces of writers that lost or died
  return true
end

-- Makes a verb about the space ARGV[3], which must be whole, settled, and have the claim ARGV[4]
-- unless that is ''.
local function on_space(verb)
  return function(name, claim, ...)
    local s = space_of(name)
    if not s.is_whole then
      return {'damaged'}
    elseif claim ~= '' and claim ~= s.claim then
      return {'conflict'}
    elseif s.pending then
      return {'pending'}
    end
    return verb(s, ...)
  end
end

function verbs.settle(name)
  local s = space_of(name)
  if not s.pending then
    return {'ok'}
  end
  local piece = call('HGET', s.redo, s.pending .. s.applied)
  if not s.is_whole or not piece then
    return {'damaged'}
  end
  go_on_without_memory(s)
  return {apply_next(s, piece) and 'ok' or 'pending'}
end

verbs.take = on_space(function(s, claim)
  create(s)
  call('HSET', s.head, 'claim', claim)
  return {'ok'}
end)

verbs.stage = on_space(function(s, claim, index, piece)
  call('HSET', s.redo, claim .. index, piece)
  return {'ok'}
end)

-- Takes the last piece. With more than one, the caller settles the space afterwards.
verbs.commit = on_space(function(s, claim, index, piece)
  s.applied, s.pieces = 0, index + 1
  if s.pieces > 1 and call('HEXISTS', s.redo, claim .. '0') == 0 then
    return {'conflict'}
  end
  call('HSET', s.redo, claim .. index, piece)
  create(s)
  call('HSET', s.head, 'claim', claim, 'pending', claim, 'applied', 0, 'pieces', s.pieces)
  if s.pieces == 1 then
    apply_next(s, piece)
  end
  return {'ok'}
end)

verbs.erase = on_space(function(s)
  call('UNLINK', s.head, s.values, s.order, s.redo, s.pins)
  call('ZREM', spaces, s.name)
  return {'ok'}
end)

-- Reading ---------------------------------------------------------------------------------------

-- Lua's own comparison follows the server's locale.
local function precedes(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then
      return a:byte(i) < b:byte(i)
    end
  end
  return #a < #b
end

-- Appends keys and values to `answer`, as of the pin if there is one. Returns the last key that was
-- looked at, or '' at the end of the space.
local function read_page(s, answer, from, count, pinned_values, pinned_order)
  local present = call('ZRANGEBYLEX', s.order, from, '+', 'LIMIT', 0, count + 1)
  local changed = pinned_order
    and call('ZRANGEBYLEX', pinned_order, from, '+', 'LIMIT', 0, count + 1) or {}
  local p, c, bytes, key = 1, 1, 0, nil
  for _ = 1, count do
    local value
    if changed[c] and not (present[p] and precedes(present[p], changed[c])) then
      key, c = changed[c], c + 1
      p = present[p] == key and p + 1 or p
      value = call('HGET', pinned_values, key) or call('HGET', s.values, key) or ''
    elseif present[p] then
      key, p = present[p], p + 1
      value = call('HGET', s.values, key) or '?' -- which fails its checksum
    else
      break
    end
    if value ~= '' then
      answer[#answer + 1], answer[#answer + 2] = key, value
    end
    bytes = bytes + #key + #value
    if bytes >= PAGE_BYTES then
      break
    end
  end
  return (present[p] or changed[c]) and key or ''
end

-- Both answer: status, claim, whether the caller holds a pin, where to go on, keys and values.
verbs.read = on_space(function(s, from, count)
  local answer = {'ok', s.claim, 0, ''}
  answer[4] = read_page(s, answer, from, tonumber(count))
  if answer[4] ~= '' then
    -- When Redis refuses writes it refuses commits too, so the reader can do without.
    redis.set_repl(redis.REPL_NONE)
    local ran, is_pinned = pcall(pin, s)
    answer[3] = ran and is_pinned and 1 or 0
  end
  return answer
end)

function verbs.read_on(name, claim, from, count, holds_pin)
  local s = space_of(name)
  local answer = {'ok', claim, tonumber(holds_pin), ''}
  local values, order = pin_keys(s, claim)
  local is_pinned = holds_pin == '1' and call('SISMEMBER', s.pins, claim) == 1
    and call('EXISTS', values, order) == 2
  if not s.is_whole then
    return {'damaged'}
  elseif not is_pinned and s.claim ~= claim then
    return {'conflict'}
  end
  answer[4] = read_page(s, answer, from, tonumber(count), values, is_pinned and order)
  if is_pinned then
    redis.set_repl(redis.REPL_NONE)
    pcall(prolong, s, claim)
  end
  return answer
end

function verbs.unpin(name, claim)
  redis.set_repl(redis.REPL_NONE)
  pcall(unpin, space_of(name), claim)
  return {'ok'}
end

function verbs.peek(...)
  local answer = {'ok'}
  for i, name in ipairs({...}) do
    answer[i + 1] = call('HGET', prefix .. 'head:' .. name, 'claim') or MISSING
  end
  return answer
end

-- Returns names that start with `start`, and where to go on.
local function names_in(index, start, from)
  local names = call('ZRANGEBYLEX', index, from, '+', 'LIMIT', 0, NAMES_A_PAGE)
  local kept = {}
  for _, name in ipairs(names) do
    if name:sub(1, #start) ~= start then
      break
    end
    kept[#kept + 1] = name
  end
  return kept, kept[NAMES_A_PAGE] or ''
end

function verbs.list(start, from)
  if not call('ZSCORE', spaces, '') then
    return {'damaged'}
  end
  local names, last = names_in(spaces, start, from)
  return {'ok', last, unpack(names)}
end

-- Leases ----------------------------------------------------------------------------------------

local function lease_key(name)
  return prefix .. 'lease:' .. name
end

local function is_held_by(lease, holder)
  return lease and lease:sub(1, #holder + 1) == holder .. '\0'
end

local function add_lease(answer, label, lease)
  local at = #answer
  answer[at + 1], answer[at + 2] = label, lease or ''
end

-- There may be more bids than Lua passes as arguments, so this reads ARGV itself.
function verbs.lease_take(holder)
  local answer = {'ok'}
  for i = 4, #ARGV, 4 do
    local name, note, ttl_ms, only_renews = unpack(ARGV, i, i + 3)
    local lease = call('GET', lease_key(name))
    local award = 'refused'
    if is_held_by(lease, holder) or (not lease and only_renews == '0') then
      award = lease and 'renewed' or 'taken'
      lease = holder .. '\0' .. note
      call('ZADD', leases, 0, name)
      call('SET', lease_key(name), lease, 'PX', ttl_ms)
    end
    add_lease(answer, award, lease)
  end
  return answer
end

function verbs.lease_release(holder, name)
  if is_held_by(call('GET', lease_key(name)), holder) then
    call('UNLINK', lease_key(name))
    call('ZREM', leases, name)
  end
  return {'ok'}
end

function verbs.lease_list(start, from)
  local names, last = names_in(leases, start, from)
  local answer = {'ok', last}
  for _, name in ipairs(names) do
    local lease = call('GET', lease_key(name))
    if lease then
      add_lease(answer, name, lease)
    else
      redis.pcall('ZREM', leases, name)
    end
  end
  return answer
end

-- The store -------------------------------------------------------------------------------------

local function read_stamp()
  return call('GETRANGE', KEYS[1], 0, 127)
end

-- Those of the commands above that the user may not run. Before Redis 7 a script cannot ask.
local function missing_rights()
  local missing = ''
  for _, words in ipairs({
    {'exists'}, {'get'}, {'getrange', 0, 0}, {'hdel', 0}, {'hexists', 0}, {'hget', 0},
    {'hincrby', 0, 0}, {'hlen'}, {'hmget', 0}, {'hset', 0, 0}, {'pexpire', 0},
    {'sadd', 0}, {'set', 0}, {'sismember', 0}, {'smembers'}, {'srem', 0}, {'type'}, {'unlink'},
    {'zadd', 0, 0}, {'zcard'}, {'zrangebylex', 0, 0}, {'zrem', 0}, {'zscore', 0},
  }) do
    if redis.acl_check_cmd and not redis.acl_check_cmd(words[1], spaces, unpack(words, 2)) then
      missing = missing .. ' +' .. words[1]
    end
  end
  return missing
end

local function open(fresh_stamp, creates)
  if missing_rights() ~= '' then
    return {'forbidden', missing_rights()}
  end
  local stamp_type, index_type = call('TYPE', KEYS[1]).ok, call('TYPE', spaces).ok
  local is_our_index = index_type == 'none' or index_type == 'zset' and call('ZSCORE', spaces, '')
  if call('INFO', 'cluster'):find('cluster_enabled:1', 1, true) then
    return {'cluster'}
  elseif stamp_type == 'string' then
    return {'ok', read_stamp()}
  elseif stamp_type ~= 'none' or not is_our_index then
    return {'foreign'}
  elseif call('ZCARD', spaces) > 1 then
    return {'damaged'}
  elseif creates == '1' then
    call('ZADD', spaces, 0, '')
    call('SET', KEYS[1], fresh_stamp)
  end
  return {'ok', fresh_stamp}
end

function verbs.restamp(stamp, only_if_empty)
  if only_if_empty == '1' and call('ZCARD', spaces) > 1 then
    return {'conflict'}
  end
  call('SET', KEYS[1], stamp)
  return {'ok'}
end

-- A replica may be behind, and may even take writes, which it then forgets.
if not call('INFO', 'replication'):find('\nrole:master', 1, true) then
  return {'replica'}
elseif ARGV[1] == 'open' then
  return open(ARGV[2], ARGV[3])
elseif read_stamp() ~= ARGV[2] then
  return {'replaced'}
end
return verbs[ARGV[1]](unpack(ARGV, 3, ARGV[1] == 'lease_take' and 3 or #ARGV))
