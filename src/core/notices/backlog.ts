export interface EndedWork {
  state: string;
  /** When reading it last failed, if it has. */
  unreadableAt?: number;
}

/**
 * Which of two ended runs to read first. One that could not be read goes last, so that it keeps no other from its turn.
 * Failed and terminated work goes before work whose news asks nothing of anyone.
 */
export function byNeedToTell(a: EndedWork, b: EndedWork): number {
  const canWait = ({ state }: EndedWork): number => Number(state === 'Completed' || state === 'Cancelled');
  return (a.unreadableAt ?? 0) - (b.unreadableAt ?? 0) || canWait(a) - canWait(b);
}
