// The addon, and the numbers that it shares with JavaScript. native/native.h defines their layout.
'use strict';

/**
 * @type {{
 *   buffer: ArrayBuffer,
 *   script: string,
 *   openStore(path: string | null, size: number, hasClock: number): object,
 *   storeStatistics(store: object): number[],
 *   parseLimit(text: string, burst: number): [algorithm: number, count: number, periodUs: number],
 *   makeLimits(styles: number): object,
 *   addLimit(limits: object, store: object, name: string, algorithm: number, count: number,
 *            periodUs: number, burst: number, source: number): void,
 *   makeProxies(trusted: string, header: string, ipv6Prefix: number): object,
 *   clientAddress(proxies: object, peer: string, forwarded: string): string,
 *   run(limits: object, key: string | string[]): void,
 *   takeOne(limits: object, key: string): object | undefined,
 *   prepareCommand(limits: object, key: string | string[], prefix: string, secret: string): Buffer[],
 *   readReply(limits: object, key: string | string[], reply: Buffer): void,
 *   headers(limits: object, count: number): string,
 * }}
 */
const native = require(require.resolve('../lifeguard.node'));
const numbers = new Float64Array(native.buffer);

const REQUEST = Object.freeze({operation: 0, flags: 1, time: 2, lease: 3, now: 4, costs: 5});
const FIELD = Object.freeze({
  allowed: 0, capacity: 1, remaining: 2, retryAfter: 3, resetAfter: 4, delay: 5, held: 6,
  refillAfter: 7, at: 8, lease: 9, index: 10, isFromRedis: 11,
});
const MAX_CHECKS = 64;
const DECISION_AT = REQUEST.costs + MAX_CHECKS;

/** @param {number} index */
const resultAt = (index) => DECISION_AT + (1 + index) * (FIELD.isFromRedis + 1);

module.exports = {native, numbers, REQUEST, FIELD, DECISION_AT, resultAt};
