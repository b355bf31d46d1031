// Judges what `systemctl show` says of a model that is a systemd service.

export const UNIT_PROPERTIES = [
  'LoadState',
  'ActiveState',
  'Job',
  'Restart',
  'RemainAfterExit',
  'KillMode',
  'UnitFileState',
  'TriggeredBy',
] as const;
export type UnitProperties = Partial<Record<(typeof UNIT_PROPERTIES)[number], string>>;

export function unitPropertiesIn(output: string): UnitProperties {
  return Object.fromEntries([...output.matchAll(/^(\w+)=(.*)$/gm)].map(([, name = '', value]) => [name, value]));
}

/** A unit counts as running from when its start is queued until its last process is gone. */
export function isUnitRunning({ ActiveState, Job }: UnitProperties): boolean {
  if (!ActiveState) throw new Error('systemctl gave no ActiveState');
  return Boolean(Job) || !['inactive', 'failed'].includes(ActiveState);
}

/** What would let the model start behind the gate's back, or end unseen, or outlive its stop. */
export function unitFault(unit: UnitProperties): string | undefined {
  const { LoadState, Restart, RemainAfterExit, KillMode = '', UnitFileState, TriggeredBy } = unit;
  if (LoadState !== 'loaded') return `is ${LoadState ?? 'unknown'}, not loaded`;
  if (Restart !== 'no') return `has Restart=${Restart}, so systemd would start it without the gate`;
  if (UnitFileState?.startsWith('enabled')) return 'is enabled, so a boot would start it without the gate';
  if (TriggeredBy) return `is started by ${TriggeredBy}, without the gate`;
  if (RemainAfterExit !== 'no') return `has RemainAfterExit=${RemainAfterExit}, which would hide the model's exit`;
  if (!['control-group', 'mixed'].includes(KillMode)) return `has KillMode=${KillMode}, so a stop may leave processes`;
  return undefined;
}
