// Copies a client of ioredis or node-redis. A copy never reconnects, queues or resends by itself,
// because a command that has run would spend twice. It does not keep the process alive.
'use strict';

/**
 * @typedef {object} Connection
 * @property {Promise<unknown>} ready
 * @property {() => boolean} isClosed
 * @property {(command: string, args: (string | Buffer)[]) => Promise<unknown>} send
 * @property {() => void} close
 */

const RESP_BULK_STRING = 36;

/**
 * @param {any} client
 * @returns {Connection}
 */
function copyIoredis(client) {
  const copy = client.duplicate({
    lazyConnect: true, enableOfflineQueue: false, autoResendUnfulfilledCommands: false,
    retryStrategy: null, sentinelRetryStrategy: null, reconnectOnError: null,
    failoverDetector: false, enableReadyCheck: false, enableAutoPipelining: false, keyPrefix: '',
    commandTimeout: undefined, disconnectTimeout: 0, maintNotifications: 'disabled',
  });
  const unref = () => copy.stream?.unref();
  /** @type {unknown} */
  let cause;
  copy.on('connect', unref).on('error', (/** @type {unknown} */ error) => (cause = error));
  setImmediate(unref);
  return {
    ready: copy.connect().catch((/** @type {unknown} */ error) => Promise.reject(cause ?? error)),
    isClosed: () => copy.status === 'end',
    send: (command, args) => copy.callBuffer(command, args),
    close: () => copy.disconnect(),
  };
}

/**
 * @param {any} client
 * @returns {Connection}
 */
function copyNodeRedis(client) {
  const copy = client.duplicate({
    socket: {...client.options?.socket, reconnectStrategy: false}, disableOfflineQueue: true,
    pingInterval: 0, legacyMode: false, clientSideCache: undefined, maintNotifications: 'disabled',
  });
  let hasFailed = false;
  copy.on('error', () => (hasFailed = true)).unref();
  // Version 4 reads the first option, and later versions the others.
  const options = {returnBuffers: true, typeMapping: {[RESP_BULK_STRING]: Buffer}, timeout: 0};
  return {
    ready: copy.connect(),
    isClosed: () => hasFailed || !copy.isOpen,
    send: (command, args) => copy.sendCommand([command, ...args], options),
    close() {
      if (copy.isOpen) (copy.destroy ?? copy.disconnect).call(copy);
    },
  };
}

/**
 * Returns the function that makes a connected copy of this client.
 * @param {any} client
 * @returns {() => Connection}
 */
function copierFor(client) {
  if (client.duplicate && client.callBuffer && !client.isCluster) return () => copyIoredis(client);
  if (client.duplicate && client.unref && client.sendCommand) return () => copyNodeRedis(client);
  throw new TypeError(
      'store must be a path, a client of ioredis for one server or with Sentinels, or a client ' +
      "from node-redis's createClient()");
}

module.exports = {copierFor};
