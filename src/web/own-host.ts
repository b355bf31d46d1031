/**
 * Whether a request's Host header is one of ours. Otherwise any web site could use a server on loopback, by pointing a
 * name of its own at it. A tunnel may change the port.
 */
export function isOwnHost(host: string | undefined, ownName: string): boolean {
  return [ownName, 'localhost'].includes(host?.replace(/:\d+$/, '').toLowerCase() ?? '');
}
