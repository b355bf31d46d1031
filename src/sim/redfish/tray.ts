// The GPU tray has a controller of its own, to which the server's BMC passes what is meant for it.
import type { Answer } from './answers.js';
import { pathOf, ROOT, setMembers, type Dialect, type Resource } from './tree.js';

/** An image reaches the tray only if it is sent to this, or to its parts. */
export const TRAY_TARGETS: Partial<Record<Dialect, string>> = {
  ami: `${ROOT}/UpdateService/FirmwareInventory/HGX_0`,
  nvidia: `${ROOT}/Chassis/HGX_Chassis_0`,
};

export const isOnTray = (path: string): boolean => path.includes('/HGX_');

/** While that controller is busy, its resources answer 429, and lists leave them out with no sign of it. */
export function answerWithoutTray(path: string, body: Resource | undefined): Answer | undefined {
  if (isOnTray(path)) return { status: 429 };
  if (!body?.Members) return undefined;
  const list = { ...body };
  setMembers(
    list,
    body.Members.map(pathOf).filter((member: string) => !isOnTray(member)),
  );
  return { status: 200, body: list };
}
