// Makes a client of each supported kind. None connects, so only the limiter's copy does.
'use strict';

const ioredis = (name) => (port, db = 0) =>
    new (require(name))({port: Number(port), db, keyPrefix: 'app:', lazyConnect: true});
const nodeRedis = (name) => (port, db = 0) =>
    require(name).createClient({url: `redis://127.0.0.1:${port}/${db}`});

exports.CLIENTS = {
  ioredis: ioredis('ioredis'), ioredis5: ioredis('ioredis5'),
  redis: nodeRedis('redis'), redis4: nodeRedis('redis4'),
};
