import { isIP } from 'node:net';
import { LIMITS } from '../../../core/limits.js';
import { isHostname, NODE_KINDS, type NodeKind, type SiteNode } from '../../../core/site/node.js';
import { clip, messageOf } from '../../../core/text.js';
import { squash, type Column } from './columns.js';
import type { Row } from './table.js';

const HOSTNAME_LENGTH_MAX = 253;

/** Taken at its word, "n/a" would be a domain of its own, and its switch would seem to disturb no tray. */
const PLACEHOLDER = /^(?:[-–—?]+|#?n\/a|na|nan|none|null|nil|\\N|tbd|unknown)$/i;

/** The nil UUID, which NICo and `nvidia-smi` give until the fabric is known, perhaps with a clique's number. */
const NO_FABRIC = /^0{8}(?:-0{4}){3}-0{12}(?:\.\d+)?$/;

export function isPlaceholder(value: string): boolean {
  return PLACEHOLDER.test(value);
}

export function nodeOf(row: Row): SiteNode {
  const read = <T>(column: Column, parse: (value: string) => T): T | undefined => {
    const value = row.cell(column);
    if (value === '' || isPlaceholder(value)) return undefined;
    try {
      return parse(value);
    } catch (error) {
      throw new Error(`${column} is "${clip(value, 60)}"; ${messageOf(error)}`, { cause: error });
    }
  };

  const id = read('id', name);
  const kind = read('kind', kindOf);
  if (!id) throw new Error('the id is missing');
  if (!kind) throw new Error(`the kind is missing; expected ${KINDS}`);
  return {
    id,
    kind,
    rack: read('rack', name),
    domain: read('nvlink_domain', (value) => (NO_FABRIC.test(value) ? undefined : name(value))),
    type: read('type', (value) => hardwareType(value, kind)),
    hostname: read('hostname', hostname),
    bmcIp: read('bmc_ip', ipAddress),
    bmcMac: read('bmc_mac', macAddress),
    bmcPort: read('bmc_port', port),
    bmcSha256: read('bmc_sha256', fingerprint),
    login: read('login', name),
    updater: read('updater', (value) => updaterOf(value, kind)),
    hostIp: read('host_ip', ipAddress),
    hostMac: read('host_mac', macAddress),
    gpus: kind === 'compute' ? read('gpus', gpus) : undefined,
    groups: read('groups', names) ?? [],
    feeds: read('feeds', (value) => (kind === 'power_shelf' ? names(value) : expected('feeds only on a power shelf'))),
  };
}

function expected(what: string): never {
  throw new Error(`expected ${what}`);
}

function name(value: string, most: number = LIMITS.nameLength): string {
  if (value.length > most) expected(`at most ${most} characters`);
  if (/[\p{Cc}\ufffd]/u.test(value)) expected('a name on one line, without control or damaged characters');
  if (/^[#=]/.test(value)) expected("a name, not a comment or a spreadsheet's formula or error");
  if (/^\d[.,]\d+E\+\d+$/i.test(value)) expected('a name, not a number that a spreadsheet has rounded');
  return value;
}

function names(value: string): string[] | undefined {
  const listed = value.split(/[\s,;|]+/).filter((item) => item !== '');
  return listed.length > 0 ? [...new Set(listed.map((item) => name(item)))] : undefined;
}

const KINDS = 'compute, switch or power_shelf';

function kindOf(value: string): NodeKind {
  return NODE_KINDS.find((kind) => squash(kind) === squash(value)) ?? expected(KINDS);
}

/** A switch listed as a tray would be flashed with its domain still at work. */
function hardwareType(value: string, kind: NodeKind): string {
  const implied = NODE_KINDS.find((other) => squash(value).startsWith(squash(other)));
  if (implied && implied !== kind) expected(`a type of the row's kind, ${kind}`);
  return name(value)
    .toUpperCase()
    .replace(/[\s-]+/g, '_');
}

function updaterOf(value: string, kind: NodeKind): SiteNode['updater'] {
  if (squash(value) === 'rms') return undefined;
  if (squash(value) !== 'redfish') expected('rms or redfish');
  return kind === 'compute' ? 'redfish' : expected('rms, as only a compute node can use redfish');
}

/** OpenSSL prints it with a label and colons, and browsers with spaces. */
function fingerprint(value: string): string {
  const digits = value.replace(/^sha-?256( fingerprint)?[=:]|[\s:]/gi, '').toLowerCase();
  return /^[\da-f]{64}$/.test(digits) ? digits : expected('the 64 hexadecimal digits that "mnme doctor" prints');
}

function hostname(value: string): string {
  return isHostname(name(value, HOSTNAME_LENGTH_MAX))
    ? value
    : expected('one host name, of letters, digits, dots and hyphens');
}

/** NetBox exports an address with its prefix length. */
function ipAddress(value: string): string {
  const address = value.replace(/\/\d{1,3}$/, '');
  return isIP(address) ? address : expected('an IP address');
}

function macAddress(value: string): string {
  const digits = value.replace(/[:.-]/g, '');
  if (!/^[\da-f]{12}$/i.test(digits)) expected('a MAC address such as 02:00:00:01:00:01');
  return digits.replace(/..(?!$)/g, '$&:');
}

function port(value: string): number {
  const number = /^\d+(\.0)?$/.test(value) ? Number(value) : 0;
  return number >= 1 && number <= 65_535 ? number : expected('a port from 1 to 65535');
}

/** People write "8" or "8 x H100". */
function gpus(value: string): number {
  const number = Number(/^(\d+)(?:\.0)?(?:\s*(?:[x×*].*|gpus?))?$/i.exec(value)?.[1]);
  return number <= 1000
    ? number
    : expected('its number of GPUs, up to 1000; or give this title as ignore in inventory.columns');
}
