// Compiled against the installed package, and never run.
import express, {type Request, type Response} from 'express';
import Fastify from 'fastify';
import {Redis} from 'ioredis';
import {Limiter, fastifyRateLimit, rateLimit} from 'lifeguard-limiter';
import {createClient} from 'redis';

const limiter = new Limiter('100/minute', {name: 'api', store: new Redis()});
const seconds: number = (await limiter.take('user:42', 2)).retryAfter;
new Limiter(['10/s', {inFlight: 2, lease: seconds}], {store: createClient(), onFailure: 'open'});

express().use(rateLimit({limit: limiter})).post('/login', rateLimit({
  limit: '5/minute',
  key: (request: Request) => request.get('x-user'),
  refusal: (request, response: Response, decision) => response.json({wait: decision.retryAfter}),
}));
await Fastify().register(fastifyRateLimit, {limit: '100/minute', exempt: ['/health']});

// @ts-expect-error
limiter.take(undefined);
// @ts-expect-error
rateLimit({windowMs: 60000});
