// The proxy that the environment names for an address, by curl's conventions.
import { BlockList, isIP } from 'node:net';

export interface ProxyChoice {
  /** The variable that names it. Its value may have a password, and goes into no message. */
  variable: string;
  uri: string;
}

/** Undefined if the address is to be reached directly. */
export function proxyFor(target: URL, env: NodeJS.ProcessEnv = process.env): ProxyChoice | undefined {
  const spellingOf = (name: string): string => (env[name] === undefined ? name.toUpperCase() : name);
  const variable = spellingOf(target.protocol === 'https:' ? 'https_proxy' : 'http_proxy');
  const value = env[variable]?.trim();
  const exceptions = env[spellingOf('no_proxy')]?.toLowerCase().split(/[\s,]+/) ?? [];
  if (!value || exceptions.some((entry) => covers(entry, target))) return undefined;
  const uri = value.includes('://') ? value : `http://${value}`;
  if (!/^https?:/i.test(uri) || !URL.canParse(uri)) throw new Error(`${variable} does not hold an http or https URL`);
  return { variable, uri };
}

/** An entry is `*`, a domain with all that is under it, an address or a network, and may name a port. */
function covers(entry: string, { hostname, port, protocol }: URL): boolean {
  if (entry === '*') return true;
  const bare = (host: string): string => host.replace(/^(?:\*?\.|\[)|[.\]]$/g, '');
  const [, named = entry, namedPort] = /^([^:]+|\[.+\]):(\d+)$/.exec(entry) ?? [];
  if (namedPort && namedPort !== (port || (protocol === 'https:' ? '443' : '80'))) return false;
  const host = bare(hostname);
  if (!isIP(host)) return bare(named) !== '' && `.${host}`.endsWith(`.${bare(named)}`);

  const [family, most] = isIP(host) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [address = '', bits = String(most)] = bare(named).split('/');
  if (isIP(address) !== isIP(host) || !/^\d+$/.test(bits) || Number(bits) > most) return false;
  const network = new BlockList();
  network.addSubnet(address, Number(bits), family);
  return network.check(host, family);
}
