// Runs the script in Redis within a timeout, and stops waiting for a Redis that is down.
'use strict';
const {createHash} = require('node:crypto');
const {copierFor} = require('./connections.js');
const {native} = require('./native.js');

/** @typedef {import('./connections.js').Connection} Connection */
/** @typedef {{startTick: number, resolve: (reply: Buffer | null) => void}} Call */

// After this many failures in a row, only one call in each RETRY_INTERVAL_MS waits for Redis.
const FAILURES_UNTIL_DOWN = 3;
const RETRY_INTERVAL_MS = 1000;
const LONGEST_CONNECT_MS = 5000;
const MOST_PENDING_CALLS = 50_000;
const MOST_LATE_COMMANDS = 1000;
const LATE_COMMANDS_IN_A_CALL = 8;
// Time is counted in ticks of a timer, so that a blocked event loop uses up only one.
const TICKS_IN_A_TIMEOUT = 4;
// A burst is not an outage: while replies keep coming, a call may wait this many timeouts.
const TIMEOUTS_WHILE_BUSY = 10;

class RedisLink {
  #copy;
  #timeoutMs;
  #digest = createHash('sha1').update(native.script).digest('hex');
  /** @type {Connection | undefined} */
  #connection;
  #hasSentScript = false;
  /** @type {Set<Call>} oldest first */
  #pending = new Set();
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  #tick = 0;
  #lastReplyTick = -Infinity;
  #failures = 0;
  #retryAtMs = 0;
  /** @type {(() => void)[]} */
  #whenIdle = [];
  /** @type {Buffer[][]} */
  #lateCommands = [];

  /**
   * @param {object} client
   * @param {number} timeoutMs
   */
  constructor(client, timeoutMs) {
    this.#copy = copierFor(client);
    this.#timeoutMs = timeoutMs;
    this.#connect();
  }

  #connect() {
    if (this.#connection && !this.#connection.isClosed()) return this.#connection;
    this.#disconnect();
    const connection = (this.#connection = this.#copy());
    this.#hasSentScript = false;
    const giveUp = () => this.#connection === connection && this.#disconnect();
    const timer = setTimeout(giveUp, Math.max(LONGEST_CONNECT_MS, this.#timeoutMs)).unref();
    connection.ready.catch(giveUp).finally(() => clearTimeout(timer));
    return connection;
  }

  #disconnect() {
    this.#connection?.close();
    this.#connection = undefined;
  }

  /**
   * The command goes before a later call, perhaps more than once.
   * @param {Buffer[]} args
   */
  sendLater(args) {
    if (this.#lateCommands.length < MOST_LATE_COMMANDS) this.#lateCommands.push(args);
  }

  /**
   * Gives the script's reply, null if there is none in time, or false if it has not even tried.
   * @param {Buffer[]} args
   * @returns {Promise<Buffer | null | false>}
   */
  call(args) {
    return new Promise((resolve) => {
      if (!this.#mayTry()) return resolve(false);
      const call = {startTick: this.#tick, resolve};
      this.#pending.add(call);
      this.#timer ??= setInterval(() => this.#expire(), this.#timeoutMs / TICKS_IN_A_TIMEOUT);
      this.#send(call, args).then((reply) => this.#succeed(call, reply),
                                  (error) => this.#fail(call, error));
    });
  }

  #mayTry() {
    if (this.#failures < FAILURES_UNTIL_DOWN) return this.#pending.size < MOST_PENDING_CALLS;
    const isDue = performance.now() >= this.#retryAtMs;
    if (isDue) this.#retryAtMs = performance.now() + RETRY_INTERVAL_MS;
    return isDue;
  }

  /**
   * @param {Call} call
   * @param {Buffer[]} args
   */
  async #send(call, args) {
    const connection = this.#connect();
    await connection.ready;
    for (const late of this.#lateCommands.splice(0, LATE_COMMANDS_IN_A_CALL)) {
      connection.send('EVAL', [native.script, ...late]).catch(() => this.sendLater(late));
    }
    if (this.#pending.has(call) && this.#hasSentScript) {
      try {
        return await connection.send('EVALSHA', [this.#digest, ...args]);
      } catch (error) {
        if (!String(error).includes('NOSCRIPT')) throw error;
      }
    }
    if (!this.#pending.has(call)) return null;
    this.#hasSentScript = true;
    return connection.send('EVAL', [native.script, ...args]);
  }

  /**
   * Returns false if the call has already ended.
   * @param {Call} call
   * @param {Buffer | null} reply
   */
  #end(call, reply) {
    if (!this.#pending.delete(call)) return false;
    if (this.#pending.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      for (const resume of this.#whenIdle.splice(0)) resume();
    }
    call.resolve(reply);
    return true;
  }

  /**
   * @param {Call} call
   * @param {unknown} reply
   */
  #succeed(call, reply) {
    if (!Buffer.isBuffer(reply)) return this.#fail(call, 'its reply is not a decision');
    this.#lastReplyTick = this.#tick;
    if (!this.#end(call, reply)) return;
    if (this.#failures > 0) process.emitWarning('Redis answers again.', 'LifeguardWarning');
    this.#failures = 0;
  }

  /**
   * @param {Call} call
   * @param {unknown} error
   */
  #fail(call, error) {
    if (!this.#end(call, null)) return;
    if (this.#failures++ === 0) {
      process.emitWarning(`Redis has failed, so onFailure decides: ${error}`, 'LifeguardWarning');
    }
    this.#retryAtMs = performance.now() + RETRY_INTERVAL_MS;
    // The connection may be dead, or lead to a server that is no longer the primary.
    if (this.#failures >= FAILURES_UNTIL_DOWN && this.#hasSentScript) this.#disconnect();
  }

  #expire() {
    const isBusy = this.#lastReplyTick === this.#tick++;
    const mostTicks = TICKS_IN_A_TIMEOUT * (isBusy ? TIMEOUTS_WHILE_BUSY : 1);
    for (const call of this.#pending) {
      if (this.#tick - call.startTick <= mostTicks) break;
      this.#fail(call, `no reply in ${this.#timeoutMs} ms`);
    }
  }

  /** Other limiters may share the connection. Their calls finish, and later ones connect again. */
  async close() {
    if (this.#pending.size > 0) {
      await new Promise((resolve) => {
        this.#whenIdle.push(() => resolve(null));
        setTimeout(resolve, this.#timeoutMs * TIMEOUTS_WHILE_BUSY).unref();
      });
    }
    if (this.#pending.size === 0) this.#disconnect();
  }
}

/** @type {WeakMap<object, Map<number, RedisLink>>} */
const links = new WeakMap();

/**
 * The limiters of one client share a connection, and what they know of an outage.
 * @param {object} client
 * @param {number} timeoutMs
 */
function linkFor(client, timeoutMs) {
  const byTimeout = links.get(client) ?? new Map();
  const link = byTimeout.get(timeoutMs) ?? new RedisLink(client, timeoutMs);
  links.set(client, byTimeout.set(timeoutMs, link));
  return /** @type {RedisLink} */ (link);
}

module.exports = {linkFor};
