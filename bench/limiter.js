// Measures a Node rate limiter. The arguments are PACKAGE KEYS FIGURE. For each empty line on standard
// input, it prints the resident `bytes` for each key, or a round's `time` per decision in nanoseconds.
'use strict';
const readline = require('node:readline');

const POINTS = 1_000_000;
const CALLS = 300_000;

// Each gives the call to await, and a test of whether its result lets the request pass.
const PACKAGES = {
  'lifeguard'() {
    const limiter = new (require('..').Limiter)(`${POINTS}/hour`);
    return [(key) => limiter.take(key), (result) => result.allowed];
  },
  'rate-limiter-flexible'() {
    const {RateLimiterMemory} = require('rate-limiter-flexible');
    const limiter = new RateLimiterMemory({points: POINTS, duration: 3600});
    return [(key) => limiter.consume(key), (result) => result.remainingPoints > 0];
  },
  'express-rate-limit'() {
    const store = new (require('express-rate-limit').MemoryStore)();
    store.init({windowMs: 3_600_000});
    return [(key) => store.increment(key), (result) => result.totalHits <= POINTS];
  },
};

// Like the key of a real request, each is a new string, whose hash has not been computed.
const keyOf = (index) => Buffer.from(`key-${String(index).padStart(12, '0')}`).toString('latin1');

function residentBytes() {
  global.gc();
  return process.memoryUsage.rss();
}

async function timeRound(take, passes, keyCount) {
  const keys = Array.from({length: CALLS}, () => keyOf(Math.floor(Math.random() * keyCount)));
  global.gc();
  const start = performance.now();
  for (const key of keys) if (!passes(await take(key))) throw new Error('a call was refused');
  return (performance.now() - start) * 1e6 / CALLS;
}

async function main(name, keyCount, figure) {
  const [take, passes] = PACKAGES[name]();
  for (let i = 0; i < CALLS; i++) await take(keyOf(0));
  const before = residentBytes();
  for (let i = 0; i < keyCount; i++) await take(keyOf(i));
  const bytes = (residentBytes() - before) / keyCount;
  readline.createInterface({input: process.stdin}).on('line', async () =>
      console.log(figure === 'bytes' ? bytes : await timeRound(take, passes, keyCount)));
}

main(process.argv[2], Number(process.argv[3]), process.argv[4]);
