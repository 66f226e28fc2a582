-- Answers a batch of decisions atomically, on Redis's clock. It repeats the logic of src/core and
-- src/stores/memory/run.c, and the tests require both to give the same numbers. format.c encodes
-- its input and decodes its reply, client/batch.c builds the command, and docs/fleet.md describes
-- the keys and their values. load_rings() runs rings.lua, which is put before this file.
--
-- ARGV[1] is a series of decisions, each with the checks of one request, and KEYS has one key for
-- each check, in the same order. ARGV[2] is optional, and lists the keys that may be long; see
-- rings.lua. The script runs in three phases:
-- 1. It reads all the keys with MGET into `values`.
-- 2. It runs the decisions in order. They read and change only `values`, so each sees the effect of
--    those before it. A single take tries a fast path first, and all else goes to decide(). An
--    error in decide() fails that decision alone, and changes nothing.
-- 3. It writes each changed key once, with its expiry time, or deletes it if it is empty.
--
-- Nothing is written before the last phase. So when Redis rejects a write, as it does when it is a
-- replica or out of memory, the call has changed nothing, and the node can count it as not run. The
-- reply is one string: Redis's time, and then the result of each decision.

local TAKE, PEEK, CHARGE, REFUND, RELEASE, RENEW, RESET, BAN, HOLD = 0, 1, 2, 3, 4, 5, 6, 7, 9
local BLOCK, CLEAR, RESERVE, CANCEL = 10, 11, 12, 13
local TOKEN_BUCKET, LEAKY_BUCKET, SLIDING_LOG, SLIDING_COUNTER, QUOTA, IN_FLIGHT = 0, 1, 3, 4, 5, 6
local MAX_AMOUNT, CENTURY, SECOND, NEVER = 1e12, 36525 * 86400e6, 1e6, math.huge
local HAS_SPENT, STARTS_BAN, LIFTS_BAN, MAY_PASS, IS_EXCHANGE = 1, 2, 4, 1, 2
local SHORT_LOG_SIZE = 1600
-- A key's value starts with a head: the stamp, amount and extra of struct counter, the time left of
-- the ban, and the time at which both usage and ban have expired. Any ring entries follow.
local HEAD, HEAD_SIZE, ENTRY, ENTRY_SIZE = '<I7I5I6I7I7', 32, '<I7I5', 12

local pack, unpack_from, min, max = struct.pack, struct.unpack, math.min, math.max
local time = redis.call('TIME')
local now = time[1] * SECOND + time[2]

-- Returns the quotient and remainder of a * b / c, for c below 2^46. A double holds only 53 bits,
-- so a large product is computed by long multiplication, six bits of b at a time. A quotient above
-- 2^53 is not exact, which is harmless because it then exceeds any valid amount or time.
local function scale(a, b, c)
  local product = a * b
  if product < 2 ^ 52 then
    local rest = product % c
    return (product - rest) / c, rest
  end
  local low = math.fmod(a, c)
  local whole, quotient, rest = (a - low) / c * b, 0, 0
  for shift = 48, 0, -6 do
    local sum = rest * 64 + low * (math.floor(b / 2 ^ shift) % 64)
    rest = math.fmod(sum, c)
    quotient = quotient * 64 + (sum - rest) / c
  end
  return whole + quotient, rest
end

-- Each algorithm has the methods of struct algorithm_methods. Throughout, `c` is a counter and `k`
-- is a check. `k.detail` is the time of the charge for a refund, the lease's ID for an in-flight
-- limit, and otherwise the longest delay allowed. `k.later` is how long after the counter's stamp
-- the cost is spent, which is 0 except in a reservation. Redis runs this whole file on every call,
-- so an algorithm's methods are created only when a check needs them.
local algorithms = {}

local function bucket()
  local function saturate(c, k)
    if c.amount >= MAX_AMOUNT then
      c.amount, c.extra = MAX_AMOUNT, 0
    end
    if (c.amount + 1) * k.period * 2 > k.count * CENTURY then
      local amount, extra = scale(k.count, CENTURY, k.period)
      if c.amount > amount or (c.amount == amount and c.extra > extra) then
        c.amount, c.extra = amount, extra
      end
    end
  end
  local function lower(c, k, amount, extra)
    amount, extra = c.amount - amount, min(c.extra, k.period - 1) - extra
    if extra < 0 then
      amount, extra = amount - 1, extra + k.period
    end
    if amount < 0 then
      amount, extra = 0, 0
    end
    c.amount, c.extra = amount, extra
  end
  local function used(c)
    return c.extra > 0 and c.amount + 1 or c.amount
  end
  local function wait(c, k, target)
    local whole, rest = scale(c.amount - target, k.period, k.count)
    rest = rest + c.extra + k.count - 1
    return whole + (rest - rest % k.count) / k.count
  end
  return {
    age = function(c, k, to)
      lower(c, k, scale(k.count, to - c.stamp, k.period))
      saturate(c, k)
    end,
    used = used,
    wait = wait,
    add = function(c, k)
      if k.later > 0 and k.cost > 0 and wait(c, k, 0) < k.later then
        c.amount, c.extra = scale(k.count, k.later, k.period)
      end
      c.amount = c.amount + k.cost
      saturate(c, k)
    end,
    subtract = function(c, k)
      local until_turn, has_later_turn = k.detail < 2 ^ 62 and k.detail - c.stamp or 0
      if k.kind == TOKEN_BUCKET then
        has_later_turn = k.operation == CANCEL and used(c) > k.capacity
            and wait(c, k, k.capacity) > until_turn
      else
        has_later_turn = used(c) > 0
            and wait(c, k, 0) - until_turn > wait({amount = k.cost, extra = 0}, k, 0)
      end
      if not has_later_turn then
        lower(c, k, k.cost, 0)
      end
    end,
  }
end

local function quota()
  return {
    age = function(c, k)
      if not k.ends then
        error('the clocks of the node and of Redis are more than a quota apart', 0)
      end
      local left = c.extra * SECOND - now
      if left <= 0 or left > k.period * 17 / 16 + 86400 * SECOND then
        c.amount, c.extra = left > 0 and c.amount or 0, k.ends / SECOND
      end
    end,
    used = function(c)
      return c.amount
    end,
    wait = function(c)
      return c.extra * SECOND - now
    end,
    add = function(c, k)
      c.amount = min(c.amount + k.cost, MAX_AMOUNT)
    end,
    subtract = function(c, k)
      if k.detail >= k.starts then
        c.amount = max(c.amount - k.cost, 0)
      end
    end,
  }
end

-- Fixed windows and sliding counters. `extra` is the previous window's sum, plus AHEAD for each
-- window that reservations have moved the counter ahead.
local function window(is_sliding)
  local AHEAD, MOST_AHEAD, floor = 2 ^ 40, 31, math.floor
  local function set_extra(c, ahead, previous)
    c.extra = (ahead > 0 or is_sliding) and ahead * AHEAD + previous or 0
  end
  local function time_to_end(c, k)
    return k.period - c.stamp % k.period + floor(c.extra / AHEAD) * k.period
  end
  local function windows_until(c, k, later)
    later = later + c.stamp % k.period
    return (later - later % k.period) / k.period
  end
  -- Moves the sums to the window that is `windows` after the stamp's, of which `passed` have begun.
  local function move(c, windows, passed)
    local ahead, previous = floor(c.extra / AHEAD), c.extra % AHEAD
    if windows > ahead then
      c.amount, previous, ahead = 0, windows == ahead + 1 and c.amount or 0, windows
    end
    set_extra(c, ahead - passed, previous)
  end
  local function used(c, k)
    if c.extra >= AHEAD then
      return c.amount + k.capacity
    end
    return c.extra > 0 and c.amount + scale(c.extra, time_to_end(c, k), k.period) or c.amount
  end
  local function rest_at_weight(previous, target, k)
    if previous <= target or not is_sliding then
      return k.period
    end
    local rest, left_over = scale(target + 1, k.period, previous)
    return left_over == 0 and rest - 1 or rest
  end
  return {
    age = function(c, k, to)
      if to - c.stamp + c.stamp % k.period >= k.period then
        local windows = windows_until(c, k, to - c.stamp)
        move(c, windows, windows)
      end
    end,
    rewind = function(c, k)
      if c.extra < AHEAD then
        c.amount, c.extra = min(used(c, k), MAX_AMOUNT), 0
      end
    end,
    used = used,
    wait = function(c, k, target)
      if c.amount <= target then
        return time_to_end(c, k) - rest_at_weight(c.extra % AHEAD, target - c.amount, k)
      end
      return time_to_end(c, k) + k.period - rest_at_weight(c.amount, target, k)
    end,
    add = function(c, k)
      if k.later > 0 and k.cost > 0 then
        move(c, min(windows_until(c, k, k.later), MOST_AHEAD), 0)
      end
      local is_ahead = c.extra >= AHEAD or k.later > 0
      c.amount = c.amount + min(k.cost, max(MAX_AMOUNT - (is_ahead and c.amount or used(c, k)), 0))
    end,
    subtract = function(c, k)
      local start, left = c.stamp - k.period + time_to_end(c, k), k.cost
      local newest = k.operation == CANCEL and k.detail or min(k.detail, c.stamp)
      local ahead, previous = floor(c.extra / AHEAD), c.extra % AHEAD
      if newest >= start then
        c.amount, left = max(c.amount - left, 0), max(left - c.amount, 0)
      end
      if newest >= start - k.period then
        previous = max(previous - left, 0)
      end
      while ahead > 0 and c.amount == 0 do
        c.amount, previous, ahead = previous, k.capacity, ahead - 1
      end
      set_extra(c, ahead, previous)
    end,
  }
end

-- Phase 1: read every key. Lua's unpack() is limited in size, so each MGET takes up to 1000.
local values, expiries, ring_counters, long_sizes = {}, {}, {}, {}
local rings = ARGV[2] and ARGV[2] ~= '' and load_rings(now)
local keys_to_read = rings and rings.find_long(ARGV[2], long_sizes) or KEYS
for first = 1, #keys_to_read, 1000 do
  local keys = keys_to_read
  local found = redis.call('MGET', unpack(keys, first, min(first + 999, #keys)))
  for i = 1, #found do
    values[keys[first + i - 1]] = found[i]
  end
end

local function make_algorithm(kind)
  if kind ~= SLIDING_LOG and kind ~= IN_FLIGHT then
    return ({[0] = bucket, bucket, window, nil, window, quota})[kind](kind == SLIDING_COUNTER)
  end
  rings = rings or load_rings(now)
  return kind == SLIDING_LOG and rings.sliding_log() or rings.leases()
end

local function is_counter(value)
  return #value >= HEAD_SIZE and (#value - HEAD_SIZE) % ENTRY_SIZE == 0
end

-- A key stays in Redis for up to a second after its usage has expired. It then reads as empty, even
-- if the limit has since been lowered so that the usage would have lasted longer.
local function read_counter(c, value)
  if value then
    c.stamp, c.amount, c.extra, c.ban, c.ends = unpack_from(HEAD, value)
  end
  if not value or c.ends <= now then
    c.stamp, c.amount, c.extra, c.ban, c.ends = now, 0, 0, 0, 0
  end
  return c
end

-- A counter with a ring is opened once for the whole call, and then changed in place.
local function open(k)
  local key = k.key
  local c, value, size = ring_counters[key], values[key], long_sizes[key]
  if c then
    c.asked = nil
    return c
  end
  local is_foreign = value and not is_counter(value)
  if is_foreign and k.operation ~= RESET and k.operation ~= CLEAR then
    error('the key ' .. key .. ' holds something else than a counter', 0)
  end
  c = read_counter({stamp = 0, amount = 0, extra = 0, ban = 0, ends = 0, new_end = 0,
                    is_changed = is_foreign, is_stored = value or size},
                   size and redis.call('GETRANGE', key, 0, HEAD_SIZE - 1)
                   or not is_foreign and value)
  if k.algorithm.has_ring then
    c.ring = c.ends > 0 and rings.stored(key, value, size or #value) or rings.empty()
    ring_counters[key] = c
  end
  return c
end

local function advance(c, k)
  if now < c.stamp - SECOND then
    if k.algorithm.rewind then
      k.algorithm.rewind(c, k)
    end
    c.stamp, c.is_changed = now, true
  end
  local to = now > c.stamp and now or c.stamp
  k.algorithm.age(c, k, to)
  c.stamp, c.ban = to, c.ban > 0 and max(c.ban - (to - c.stamp), 0) or 0
end

local function judge(c, k, cost)
  local used, wait, delay = k.algorithm.used(c, k), 0, 0
  if cost > k.capacity then
    wait = NEVER
  elseif used + cost > k.capacity then
    wait = k.kind == IN_FLIGHT and SECOND or k.algorithm.wait(c, k, k.capacity - cost)
  end
  local has_queue = k.kind == LEAKY_BUCKET and used > 0
  if has_queue then
    delay = k.algorithm.wait(c, k, 0)
  end
  if k.operation == RESERVE then
    delay = max(delay, wait)
    wait = delay <= k.detail and 0 or delay
  elseif has_queue then
    wait = max(wait, delay - k.detail)
  end
  k.wait = c.ban > wait and c.ban or wait
  k.delay = k.wait == 0 and delay or 0
end

local function helped_ban(c, k)
  local used, age = k.algorithm.used(c, k), (k.kind == QUOTA and now or c.stamp) - k.detail
  return used > 0 and used + k.cost > k.capacity and (age < 0 or c.ban + age >= k.ban)
      and c.ban <= max(k.ban, k.algorithm.wait(c, k, 0))
end

local function apply(c, k)
  local operation, algorithm = k.operation, k.algorithm
  if operation == TAKE or operation == CHARGE or operation == RESERVE then
    algorithm.add(c, k)
  elseif operation == REFUND or operation == RELEASE or operation == CANCEL then
    local may_lift_ban = operation == REFUND and k.ban > 0 and c.ban > 0 and helped_ban(c, k)
    algorithm.subtract(c, k)
    c.ban = may_lift_ban and algorithm.used(c, k) + k.cost <= k.capacity and 0 or c.ban
    k.effect = may_lift_ban and c.ban == 0 and LIFTS_BAN or 0
  elseif operation == RENEW then
    if algorithm.subtract(c, k) or k.is_still_held then
      algorithm.add(c, k)
    else
      k.wait = NEVER
    end
  elseif operation == RESET or operation == CLEAR then
    c.amount, c.extra, c.ring = 0, 0, c.ring and rings.empty()
    c.ban = operation == CLEAR and c.ban or 0
  elseif operation ~= HOLD or k.kind ~= LEAKY_BUCKET then
    local extends = operation == HOLD or operation == BLOCK
    c.ban = extends and max(c.ban, k.ban) or operation == BAN and k.ban or 0
  elseif k.count > 0 and algorithm.wait(c, k, 0) <= k.ban then
    c.amount, c.extra = scale(k.count, k.ban, k.period)
    algorithm.add(c, k) -- which has no cost, but caps the level
  end
  c.is_changed = true
end

local function conclude(c, k, passes)
  local algorithm = k.algorithm
  local used = algorithm.used(c, k)
  local remaining = used < k.capacity and k.capacity - used or 0
  local reset = used > 0 and algorithm.wait(c, k, 0) or 0
  local refill = k.wants_refill and remaining < k.capacity
      and algorithm.wait(c, k, k.capacity - remaining - 1) or 0
  local is_refused = k.operation == TAKE and k.wait > 0 and k.wait < NEVER
  if k.ban > 0 and c.ban == 0 and (is_refused or k.operation == CHARGE and remaining == 0) then
    c.ban, c.is_changed, k.effect = max(k.ban, k.wait), true, k.effect + STARTS_BAN
  end
  local amount, extra, at = c.amount, c.extra, k.kind == QUOTA and now or c.stamp
  if algorithm.has_ring then
    amount, extra = used, reset
  end
  if c.ban > 0 then
    remaining, reset, k.wait = 0, max(reset, c.ban), k.wait > 0 and max(k.wait, c.ban) or 0
  end
  -- A refusal is written only if the expiry time has changed, as it does when the limit changes.
  c.is_changed = c.is_changed or is_refused and c.ends ~= at + reset
  c.new_end = reset > 0 and at + reset or 0
  return pack('<Bddddddddd', k.effect, remaining, k.wait, reset,
              passes and k.delay or 0, at, c.ban, amount, extra, refill)
end

local function save(c, key)
  c.is_changed = false
  if c.new_end == 0 and not c.is_stored then
    return
  end
  expiries[key], c.ends, c.is_stored = c.new_end, c.new_end, true
  if not c.ring then
    values[key] = c.new_end > 0 and pack(HEAD, c.stamp, c.amount, c.extra, c.ban, c.new_end)
  end
end

-- Decides one request, which spends from all its checks or from none. Several checks on one counter
-- need room for all their costs. `passes` is false if the request is already refused.
local function decide(checks, count, passes)
  local counters = count > 1 and {}
  for i = 1, count do
    local k = checks[i]
    local c = counters and counters[k.key] or open(k)
    if counters then
      counters[k.key], c.asked = c, (c.asked or 0) + (k.asks_for_room and k.cost or 0)
    end
    k.counter = c
    advance(c, k)
  end
  local turn = 0
  for i = 1, count do
    local k = checks[i]
    k.wait, k.delay = 0, 0
    if k.asks_for_room then
      judge(k.counter, k, k.counter.asked or k.cost)
      passes = passes and (k.wait == 0 or k.is_shadow)
      turn = k.operation == RESERVE and max(turn, k.counter.stamp + k.delay) or turn
    end
  end
  for i = 1, count do
    local k = checks[i]
    if k.operation == RESERVE then
      k.delay, k.later = turn - k.counter.stamp, turn - k.counter.stamp
    end
    local spends = k.asks_for_room and k.operation ~= PEEK and passes and k.wait == 0
    k.effect = spends and HAS_SPENT or 0
    if spends or not k.asks_for_room then
      apply(k.counter, k)
    end
  end
  local results = {}
  for i = 1, count do
    results[i] = conclude(checks[i].counter, checks[i], passes)
  end
  for i = 1, count do
    if checks[i].counter.is_changed then
      save(checks[i].counter, checks[i].key)
    end
  end
  return table.concat(results)
end

-- A fast path for decide(), for a single take that passes. It returns the key's new head, from
-- which the node computes the verdict. In any other case it returns nil and changes nothing.
local scratch = {}
local function take_quickly(k, key)
  local value, algorithm = values[key], k.algorithm
  if value and #value ~= HEAD_SIZE then
    return
  end
  local c = read_counter(scratch, value)
  if c.ban > 0 or c.stamp > now then
    return
  end
  algorithm.age(c, k, now)
  c.stamp = now
  if algorithm.used(c, k) + k.cost > k.capacity then
    return
  end
  algorithm.add(c, k)
  local ends = now + algorithm.wait(c, k, 0)
  local head = pack(HEAD, now, c.amount, c.extra, 0, ends)
  values[key], expiries[key] = head, ends
  return head
end

-- The same for a short sliding log, which is quicker to copy than to keep as a ring.
local function take_from_log(k, key)
  local value, from = values[key] or '', HEAD_SIZE + 1
  if ring_counters[key] or long_sizes[key] or #value > SHORT_LOG_SIZE
      or value ~= '' and not is_counter(value) then
    return
  end
  local c, ends, cost = read_counter(scratch, value ~= '' and value), now + k.period, k.cost
  local amount, last = c.amount, c.ends > 0 and #value or 0
  while from < last do
    local entry_ends, entry_cost = unpack_from(ENTRY, value, from)
    if entry_ends > now then
      break
    end
    amount, from = amount - entry_cost, from + ENTRY_SIZE
  end
  if c.ban > 0 or c.stamp > now or c.ends > ends or amount + cost > k.capacity then
    return
  end
  if from < last and c.ends == ends then
    local last_ends, last_cost = unpack_from(ENTRY, value, last - ENTRY_SIZE + 1)
    if last_ends == ends then
      cost, last = cost + last_cost, last - ENTRY_SIZE
    end
  end
  local head = pack(HEAD, now, amount + k.cost, 0, 0, ends)
  values[key], expiries[key] = head .. value:sub(from, last) .. pack(ENTRY, ends, cost), ends
  return head
end

-- The same for a token bucket whose level fits in a double.
local function take_token(k, key)
  local value, period, count, level = values[key], k.period, k.count, 0
  if value then
    if #value ~= HEAD_SIZE then
      return
    end
    local stamp, amount, extra, ban, ends = unpack_from(HEAD, value)
    if ban > 0 or stamp > now or amount > k.capacity or extra >= period then
      return
    end
    level = ends > now and amount * period + extra - count * (now - stamp) or 0
  end
  level = (level > 0 and level or 0) + k.cost * period
  if level > k.capacity * period then
    return
  end
  local extra, rounded_up = level % period, level + count - 1
  local ends = now + (rounded_up - rounded_up % count) / count
  value = pack(HEAD, now, (level - extra) / period, extra, 0, ends)
  values[key], expiries[key] = value, ends
  return value
end

local input, at = ARGV[1], 1

local function read_check(k)
  local flags
  k.operation, k.kind, flags, k.count, k.capacity, k.period, k.cost, k.ban, k.detail, at =
      unpack_from('<BBBdddddd', input, at)
  k.is_shadow, k.wants_refill, k.is_still_held = flags % 2 == 1, flags % 4 >= 2, flags >= 4
  k.asks_for_room, k.later = k.operation <= PEEK or k.operation == RESERVE, 0
  algorithms[k.kind] = algorithms[k.kind] or make_algorithm(k.kind)
  k.algorithm = algorithms[k.kind]
  if k.kind == QUOTA then
    local edges = {unpack_from('<dddd', input, at)}
    at, k.starts, k.ends = edges[5], nil, nil
    for i = 1, 3 do
      if edges[i] <= now and now < edges[i + 1] then
        k.starts, k.ends = edges[i], edges[i + 1]
      end
    end
  end
end

local function shortcut_for(k)
  if k.operation ~= TAKE or k.cost == 0 or k.kind == LEAKY_BUCKET or k.kind == IN_FLIGHT
      or k.kind == QUOTA and not k.ends or k.kind == SLIDING_LOG and k.wants_refill then
    return
  end
  return k.kind == TOKEN_BUCKET and k.capacity * k.period < 2 ^ 51 and take_token
      or k.kind == SLIDING_LOG and take_from_log or take_quickly
end

-- Adds what a node has admitted by itself, under `consistency: eventual`. The node sends a running
-- total, and its receipt holds the last one that was added, so nothing is ever added twice.
local function exchange(k, receipt_key, number, series, total, confirmed, receipt_life, span, ends)
  local receipt = values[receipt_key]
  local last_number, last_series, last_total = unpack_from('<ddd', receipt or pack('<ddd', 0, 0, 0))
  local change = total - (last_series == series and last_total or confirmed)
  if number <= last_number or now >= ends then
    change = 0
  end
  k.operation, k.cost = change > 0 and CHARGE or change < 0 and REFUND or PEEK, math.abs(change)
  k.ban, k.detail = 0, NEVER
  local c = open(k)
  -- A bucket drained while this usage came about, so it is added as of the time when that began.
  local since = k.kind == TOKEN_BUCKET and change > 0
      and max(now - span, c.ends > 0 and c.stamp or 0)
  k.wait, k.delay, k.effect = 0, 0, 0
  if since and since < now then
    c.stamp = min(c.stamp, since)
    k.algorithm.age(c, k, since)
    c.stamp, c.ban = since, max(c.ban - (since - c.stamp), 0)
    apply(c, k)
    advance(c, k)
  else
    advance(c, k)
    if change ~= 0 then
      apply(c, k)
    end
  end
  local answer = conclude(c, k, true)
  if change ~= 0 then
    save(c, k.key)
    values[receipt_key] = pack('<ddd', number, series, total)
    expiries[receipt_key] = now + receipt_life
  end
  return answer
end

-- Phase 2: run the decisions. One with a repeat count applies to that many more sets of keys.
local answers, size, checks, keys, key_count = {pack('<d', now)}, 1, {}, KEYS, 0
while at <= #input do
  local repeats, count, mode
  repeats, count, mode, at = unpack_from('<BI4B', input, at)
  for i = 1, count do
    checks[i] = checks[i] or {}
    read_check(checks[i])
  end
  local shortcut = count == 1 and mode == MAY_PASS and shortcut_for(checks[1])
  for _ = 0, repeats do
    local kind, answer = '=', shortcut and shortcut(checks[1], keys[key_count + 1])
    if not answer then
      for i = 1, count do
        checks[i].key = keys[key_count + i]
      end
      if mode == IS_EXCHANGE then
        kind, answer = pcall(exchange, checks[1], keys[key_count + 2],
                             unpack_from('<ddddddd', input, at))
        key_count, at = key_count + 1, at + 7 * 8
      else
        kind, answer = pcall(decide, checks, count, mode == MAY_PASS)
      end
      answer = kind and answer or pack('s', (tostring(answer):gsub('%z', '')))
      kind = kind and '+' or '-'
    end
    answers[size + 1], answers[size + 2] = kind, answer
    size, key_count = size + 2, key_count + count
  end
end

-- Phase 3: write the changed keys. Expiry times are rounded up to the next second, so that a busy
-- client's key is seldom deleted and created again, and many keys share one formatted time.
local call, texts = redis.call, {}
for key, ends in pairs(expiries) do
  local second, c = ends - ends % SECOND + SECOND, ring_counters[key]
  if ends > 0 then
    texts[second] = texts[second] or string.format('%d', second / 1000)
    if c then
      rings.write(key, c, texts[second])
    else
      call('SET', key, values[key], 'PXAT', texts[second])
    end
  else
    call('DEL', key)
  end
end
return table.concat(answers)
