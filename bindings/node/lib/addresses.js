// Finds a request's client as the gateway does.
'use strict';
const {native} = require('./native.js');

const PRIVATE_PROXIES = native.makeProxies('private', 'X-Forwarded-For', 128);

/**
 * Only a Unix socket has no local address. A TCP connection that has been reset has no peer, and
 * must not be trusted as a Unix socket is.
 * @param {import('node:net').Socket} socket
 */
function peerOf(socket) {
  return socket.remoteAddress ?? (socket.destroyed || socket.localAddress ? '::' : '');
}

/**
 * @param {{trustedProxies?: string | readonly string[], clientIpHeader?: string,
 *          ipv6Prefix?: number}} options
 */
function addressFinder({trustedProxies, clientIpHeader = 'X-Forwarded-For', ipv6Prefix = 64}) {
  const proxies = native.makeProxies([trustedProxies ?? []].flat().join(' '), clientIpHeader, 128);
  const withPrefix = native.makeProxies('', clientIpHeader, ipv6Prefix);
  const header = clientIpHeader.toLowerCase();
  let mayWarn = trustedProxies === undefined;
  /** @param {import('node:http').IncomingMessage} request */
  const find = (request) => {
    const peer = peerOf(request.socket);
    const forwarded = String(request.headers[header] ?? '');
    const address = native.clientAddress(proxies, peer, forwarded);
    if (mayWarn && forwarded && address !== native.clientAddress(PRIVATE_PROXIES, peer, forwarded)) {
      mayWarn = false;
      process.emitWarning(
          `Requests come through a proxy at ${peer}, so all its clients share one limit. Give ` +
          'the middleware trustedProxies, or [] if that is right.', 'LifeguardWarning');
    }
    return address;
  };
  /** An IPv6 address counts with its neighbours. @param {string} address */
  const keyOf = (address) =>
      address.includes(':') ? native.clientAddress(withPrefix, address.replace('/128', ''), '') : address;
  return {find, keyOf};
}

module.exports = {addressFinder};
