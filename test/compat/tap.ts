// Runs inside the workflow sandbox, and hands every command of a replay to the test.
import { proxySinks } from '@temporalio/workflow';

const { tap } = proxySinks();

export const interceptors = () => ({
  internals: [
    {
      concludeActivation(input, next) {
        tap.commands(input.commands);
        return next(input);
      },
    },
  ],
});
