// Finds a request's client as the gateway does.
'use strict';
const {native} = require('./native.js');

const PRIVATE_PROXIES = native.makeProxies('private', 'X-Forwarded-For', 64);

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
 * @returns {(request: import('node:http').IncomingMessage) => string}
 */
function addressFinder({trustedProxies, clientIpHeader = 'X-Forwarded-For', ipv6Prefix = 64}) {
  const proxies = native.makeProxies([trustedProxies ?? []].flat().join(' '), clientIpHeader, ipv6Prefix);
  const header = clientIpHeader.toLowerCase();
  let mayWarn = trustedProxies === undefined;
  return (request) => {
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
}

module.exports = {addressFinder};
