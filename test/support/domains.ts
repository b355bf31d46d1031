import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Each domain is a rack with one switch. Its trays are NAME-1, NAME-2 and so on, and its switch NAME-sw. */
export function writeDomains(dir, names, trays) {
  let nodes = 0;
  const row = (id, kind, name) => {
    const bytes = [++nodes >> 16, (nodes >> 8) & 255, nodes & 255];
    const mac = `02:00:00:${bytes.map((byte) => byte.toString(16).padStart(2, '0')).join(':')}`;
    const host = kind === 'switch' ? `10.${100 + bytes[0]}.${bytes[1]}.${bytes[2]}` : '';
    return [id, kind, name, name, `${kind.toUpperCase()}_GB200_NVIDIA`, id, `10.${bytes.join('.')}`, mac, host].join();
  };
  const rows = names.flatMap((name) => [
    ...Array.from({ length: trays }, (_, at) => row(`${name}-${at + 1}`, 'compute', name)),
    row(`${name}-sw`, 'switch', name),
  ]);
  const head = 'id,kind,rack,nvlink_domain,type,hostname,bmc_ip,bmc_mac,host_ip';
  writeFileSync(join(dir, 'nodes.csv'), [head, ...rows].join('\n'));
  return { nico: undefined, file: 'nodes.csv' };
}

export const switchOf = (name) => ({ id: `${name}-sw`, kind: 'switch' });
