import { condition } from '@temporalio/workflow';

/** Its input is the namespace's binding to its site. It stays open only so that retention never deletes that. */
export async function site(): Promise<void> {
  await condition(() => false);
}
