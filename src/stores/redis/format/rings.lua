-- Sliding logs and in-flight limits for script.lua. Their values have a ring of entries after the
-- head, sorted by expiry time, and may be 200 kB long.
--
-- Making a Lua string of that size costs far more than a decision. So a ring is a view of the
-- stored entries, with its changes on the side, and a new value is built at most once in a call.
-- Where Redis permits it, a long value is not even read: entries are fetched as needed, and new
-- ones appended. Expired entries then stay in the value, and in its `amount`, until there are
-- enough of them to be worth a rewrite. Any reader of this format drops them first.

local now = ...
local HEAD, HEAD_SIZE, ENTRY, ENTRY_SIZE = '<I7I5I6I7I7', 32, '<I7I5', 12
local MAX_AMOUNT, MAX_LOG_ENTRIES, CANCEL = 1e12, 16384, 13
local LONG_SIZE, FETCHED_AT_ONCE, MAX_EXPIRED = 6000, 64, 64
local pack, unpack_from, min, call = struct.pack, struct.unpack, math.min, redis.call

local rings = {}

-- Entries are numbered from 1. Those up to `stored` are in the key's value, which is `text` if that
-- has been read. `values` and `ends` hold the changed and the new entries. A removed one is false.
function rings.stored(key, text, size)
  local count = (size - HEAD_SIZE) / ENTRY_SIZE
  return {key = key, text = text, stored = count, first = 1, last = count, count = count,
          expired_sum = 0, values = {}, ends = {}}
end

function rings.empty()
  return rings.stored(nil, '', HEAD_SIZE)
end

local function may_use_ranges(key)
  local check = redis.acl_check_cmd
  return check('STRLEN', key) and check('GETRANGE', key, '0', '0') and check('APPEND', key, '')
      and check('SETRANGE', key, '0', '') and check('PEXPIREAT', key, '0')
end

-- `indexes` are those of the keys that may be long. Notes the sizes of those that are, and returns
-- the other keys. Redis 6 cannot say what is permitted, so there every key is read whole.
function rings.find_long(indexes, sizes)
  local is_known, is_permitted = pcall(may_use_ranges, KEYS[unpack_from('<I4', indexes)])
  if not is_known or not is_permitted then
    return KEYS
  end
  local asked, others = {}, {}
  for at = 1, #indexes, 4 do
    local key = KEYS[unpack_from('<I4', indexes, at)]
    local size = not asked[key] and tonumber(redis.pcall('STRLEN', key)) or 0
    asked[key] = true
    if size > LONG_SIZE and (size - HEAD_SIZE) % ENTRY_SIZE == 0 then
      sizes[key] = size
    end
  end
  for _, key in ipairs(KEYS) do
    others[#others + 1] = not sizes[key] and key or nil
  end
  return others
end

local function offset_of(index)
  return HEAD_SIZE + (index - 1) * ENTRY_SIZE
end

local function whole_text(r)
  r.text = r.text or call('MGET', r.key)[1]
  return r.text
end

local function stored_entry(r, index)
  if r.text then
    return unpack_from(ENTRY, r.text, offset_of(index) + 1)
  end
  local first = index - (index - 1) % FETCHED_AT_ONCE
  r[first] = r[first]
      or call('GETRANGE', r.key, offset_of(first), offset_of(first + FETCHED_AT_ONCE) - 1)
  return unpack_from(ENTRY, r[first], (index - first) * ENTRY_SIZE + 1)
end

local function entry(r, index)
  local value = r.values[index]
  if index > r.stored then
    return r.ends[index], value
  end
  local ends, stored_value = stored_entry(r, index)
  return ends, value == nil and stored_value or value
end

local function set_value(r, index, value)
  r.values[index], r.count = value, value and r.count or r.count - 1
  if index <= r.stored then
    r.edited = r.edited or {}
    r.edited[#r.edited + 1] = index
  end
end

local function append(r, ends, value)
  r.last, r.count = r.last + 1, r.count + 1
  r.ends[r.last], r.values[r.last] = ends, value
end

-- The ring must not be empty.
local function last_entry(r)
  local index = r.last
  while r.values[index] == false do
    index = index - 1
  end
  local ends, value = entry(r, index)
  return ends, value, index
end

local function wait_for_last(c)
  return last_entry(c.ring) - c.stamp
end

-- Drops the entries that have expired by the time `to`, and returns the sum of their values.
local function drop_ended(r, to)
  local sum = 0
  while r.first <= r.last do
    local ends, value = entry(r, r.first)
    if ends > to and value then
      break
    end
    r.first, r.count, sum = r.first + 1, value and r.count - 1 or r.count, sum + (value or 0)
  end
  return sum
end

-- For the rare changes that move entries. It may insert one, where that belongs.
local function rebuild(c, shift, new_ends, new_value)
  local old, new = c.ring, rings.empty()
  for index = old.first, old.last do
    local ends, value = entry(old, index)
    if new_ends and ends > new_ends then
      append(new, new_ends, new_value)
      new_ends = nil
    end
    if value then
      append(new, ends + shift, value)
    end
  end
  c.ring = new
end

local function rewind(c)
  rebuild(c, now - c.stamp)
end

local function add_cost(c, k)
  local r, ends, cost = c.ring, c.stamp + k.later + k.period, min(k.cost, MAX_AMOUNT - c.amount)
  if cost == 0 then
    return
  end
  c.amount = c.amount + cost
  local has_later = false
  for index = r.last, r.first, -1 do
    local entry_ends, value = entry(r, index)
    if value and entry_ends == ends then
      return set_value(r, index, value + cost)
    elseif value and entry_ends < ends then
      break
    end
    has_later = has_later or value
  end
  if has_later then
    rebuild(c, 0, ends, cost)
    r = c.ring
  else
    append(r, ends, cost)
  end
  if r.count > MAX_LOG_ENTRIES then
    drop_ended(r, 0)
    local _, oldest = entry(r, r.first)
    set_value(r, r.first, false)
    drop_ended(r, 0)
    set_value(r, r.first, select(2, entry(r, r.first)) + oldest)
  end
end

function rings.sliding_log()
  return {
    age = function(c, _, to)
      local sum = drop_ended(c.ring, to)
      c.amount, c.ring.expired_sum = c.amount - sum, c.ring.expired_sum + sum
    end,
    rewind = rewind,
    has_ring = true,
    used = function(c)
      return c.amount
    end,
    wait = function(c, _, target)
      if target == 0 then
        return wait_for_last(c)
      end
      local used, index, ends, value = c.amount, c.ring.first
      repeat
        ends, value = entry(c.ring, index)
        used, index = used - (value or 0), index + 1
      until used <= target
      return ends - c.stamp
    end,
    add = add_cost,
    subtract = function(c, k)
      local r, left, index = c.ring, k.cost, c.ring.last
      local newest = k.operation == CANCEL and k.detail or min(k.detail, c.stamp)
      while index >= r.first and left > 0 do
        local ends, value = entry(r, index)
        if value and ends - k.period <= newest then
          set_value(r, index, value > left and value - left)
          left = left - min(value, left)
        end
        index = index - 1
      end
      c.amount = c.amount - (k.cost - left)
    end,
  }
end

local function find_lease(r, lease)
  local text, name = whole_text(r), pack('<I5', lease)
  local found = text:find(name, offset_of(min(r.first, r.stored + 1)) + 1, true)
  while found do
    local index = (found + #name - 1 - HEAD_SIZE) / ENTRY_SIZE
    if index % 1 == 0 and r.values[index] == nil then
      return index
    end
    found = text:find(name, found + 1, true)
  end
  for index = math.max(r.first, r.stored + 1), r.last do
    if r.values[index] == lease then
      return index
    end
  end
end

function rings.leases()
  return {
    age = function(c, _, to)
      drop_ended(c.ring, to)
    end,
    rewind = rewind,
    has_ring = true,
    used = function(c)
      return c.ring.count
    end,
    wait = wait_for_last,
    add = function(c, k)
      local ends = c.stamp + k.period
      if k.cost > 0 and c.ring.count > 0 and last_entry(c.ring) > ends then
        rebuild(c, 0, ends, k.detail)
      elseif k.cost > 0 then
        append(c.ring, ends, k.detail)
      end
    end,
    subtract = function(c, k)
      local index = find_lease(c.ring, k.detail)
      if index then
        set_value(c.ring, index, false)
      end
      return index
    end,
  }
end

local function add_entry(pieces, r, index)
  local ends, value = entry(r, index)
  pieces[#pieces + 1] = value and pack(ENTRY, ends, value) or nil
end

local function new_entries(r)
  local pieces = {}
  for index = math.max(r.first, r.stored + 1), r.last do
    add_entry(pieces, r, index)
  end
  return table.concat(pieces)
end

-- table.concat() would copy long pieces several times, and one expression copies them once.
local function join(pieces)
  if #pieces > 7 then
    return table.concat(pieces)
  end
  local a, b, c, d, e, f, g = unpack(pieces)
  return a .. b .. c .. (d or '') .. (e or '') .. (f or '') .. (g or '')
end

function rings.write(key, c, expiry)
  local r = c.ring
  local only_grows = not r.text and not r.edited and r.first <= min(MAX_EXPIRED, r.stored)
  if only_grows and c.amount + r.expired_sum <= MAX_AMOUNT then
    call('SETRANGE', key, 0, pack(HEAD, c.stamp, c.amount + r.expired_sum, c.extra, c.ban, c.ends))
    call('APPEND', key, new_entries(r))
    return call('PEXPIREAT', key, expiry)
  end
  local pieces, from = {pack(HEAD, c.stamp, c.amount, c.extra, c.ban, c.ends)}, r.first
  local text = whole_text(r)
  table.sort(r.edited or {})
  for _, index in ipairs(r.edited or {}) do
    if index >= from then
      pieces[#pieces + 1] = text:sub(offset_of(from) + 1, offset_of(index))
      add_entry(pieces, r, index)
      from = index + 1
    end
  end
  pieces[#pieces + 1] = text:sub(offset_of(from) + 1)
  pieces[#pieces + 1] = new_entries(r)
  call('SET', key, join(pieces), 'PXAT', expiry)
end

return rings
