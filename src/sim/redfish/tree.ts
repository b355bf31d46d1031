// A BMC's resources, by path. They are written here in a vendor's shape, or read from a capture.
import { readFileSync } from 'node:fs';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- a capture may hold anything
export type Resource = Record<string, any>;
export type Tree = Record<string, Resource>;

export const ROOT = '/redfish/v1';

export const linkTo = (path: string): Resource => ({ '@odata.id': path });
export const pathOf = (link: Resource | undefined): string => String(link?.['@odata.id'] ?? '').replace(/\/$/, '');

/** A capture is one JSON object that maps each path to the body that a BMC gave for it. */
export function readCapture(file: string): Tree {
  const found: unknown = JSON.parse(readFileSync(file, 'utf8'));
  const tree = Object.fromEntries(Object.entries(found ?? {}).map(([path, body]) => [path.replace(/\/$/, ''), body]));
  if (typeof tree[ROOT] !== 'object') throw new Error(`${file} is no capture: it has no resource ${ROOT}`);
  return tree as Tree;
}

/** The resource that these keys lead to from the root, following each link. */
export function follow(tree: Tree, ...keys: string[]): Resource | undefined {
  return keys.reduce<Resource | undefined>((from, key) => tree[pathOf(from?.[key])], tree[ROOT]);
}

export function membersOf(tree: Tree, collection: Resource | undefined): Resource[] {
  const paths = new Set<string>(collection?.Members?.map(pathOf));
  return [...paths].flatMap((path) => tree[path] ?? []);
}

export function setMembers(collection: Resource, paths: readonly string[]): void {
  Object.assign(collection, { Members: paths.map(linkTo), 'Members@odata.count': paths.length });
}

export function addMember(tree: Tree, collection: Resource, member: Resource): Resource {
  const path = `${pathOf(collection)}/${member.Id}`;
  setMembers(collection, [...(collection.Members ?? []).map(pathOf), path]);
  return (tree[path] = Object.assign(member, linkTo(path)));
}

export function removeMember(tree: Tree, collection: Resource, member: Resource): void {
  setMembers(
    collection,
    collection.Members.map(pathOf).filter((path: string) => path !== pathOf(member)),
  );
  delete tree[pathOf(member)];
}

/** Every action in a resource, however deep under `Oem`, as its name and its description. */
export function actionsIn(resource: unknown): [string, Resource][] {
  if (typeof resource !== 'object' || resource === null) return [];
  return Object.entries(resource).flatMap(([key, inner]) =>
    key.startsWith('#') && inner?.target ? [[key, inner] as [string, Resource]] : actionsIn(inner),
  );
}

export type Dialect = 'dell' | 'hpe' | 'supermicro' | 'ami' | 'nvidia';

/** Whose ways the BMC has. One of an unknown vendor behaves like the open-source BMC on which NVIDIA's is built. */
export function dialectOf(tree: Tree): Dialect {
  const { Vendor, Oem } = tree[ROOT] ?? {};
  const name = String(Vendor ?? Object.keys(Oem ?? {})[0]).toLowerCase();
  return (['dell', 'hpe', 'supermicro', 'ami'] as const).find((dialect) => name.startsWith(dialect)) ?? 'nvidia';
}
