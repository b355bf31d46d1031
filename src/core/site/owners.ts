// Whose a mark is. An owner is written OPERATION@NAMESPACE, since one token gives the same id in every namespace.
// Older marks, and those of a program that keeps no namespace, have the operation alone.

/** Its name is for people. Part of its id tells it from a namespace of the same name on another server. A mesh's marks set its length. */
export function namespaceTag(name: string, id: string): string {
  return `${name.replace(/[^\w.-]+/g, '-').slice(0, 18)}.${id.replace(/\W/g, '').slice(-8)}`;
}

export function ownerOf(operationId: string, namespace: string | undefined): string {
  return namespace === undefined ? operationId : `${operationId}@${namespace}`;
}

export function parseOwner(owner: string): { operationId: string; namespace?: string } {
  const [operationId = '', namespace] = owner.split('@');
  return { operationId, namespace };
}

/** Owns every steer of a namespace. It is also the id of the workflow that keeps them, so it can never change. */
export const STEERING_ID = 'steering';
const FOR_START = '-start';

/** The booking for a start time has an owner of its own, so that removing it never lifts the operation's drain. */
export function startBookerOf(operationId: string): string {
  return `${operationId}${FOR_START}`;
}

/** Steers and bookings for a start time keep no other work off a node. */
export function isClaimant(owner: string): boolean {
  const { operationId } = parseOwner(owner);
  return operationId !== STEERING_ID && !operationId.endsWith(FOR_START);
}

/** Whether what is written on a node means this owner. One that names no namespace does if the operation is the same. */
export function isOwner(written: string | undefined, owner: string): boolean {
  return written === owner || written === parseOwner(owner).operationId;
}

export function hasOwner(written: readonly string[], owner: string): boolean {
  return written.some((one) => isOwner(one, owner));
}

export function withOwner(written: readonly string[], owner: string): string[] {
  return hasOwner(written, owner) ? [...written] : [...written, owner];
}

export function withoutOwner(written: readonly string[], owner: string): string[] {
  return written.filter((one) => !isOwner(one, owner));
}

export function describeStranger(owner: string): string {
  const { operationId, namespace } = parseOwner(owner);
  return namespace === undefined
    ? `operation ${operationId}, which this namespace has never heard of,`
    : `operation ${operationId} of another namespace, ${namespace},`;
}
