// Preloaded with --import: DISK_FAULT=kill:N ends the process at its Nth write, full:N fails from there on, and
// interrupt:N presses Ctrl-C there.
import fs from 'node:fs';

const [kind, at] = process.env.DISK_FAULT.split(':');
let writes = 0;

/** On Windows `kill` ends a process outright. The console's Ctrl-C reaches its listeners, if it has any. */
function pressCtrlC() {
  if (process.platform === 'win32' && process.listenerCount('SIGINT') > 0) process.emit('SIGINT', 'SIGINT');
  else process.kill(process.pid, 'SIGINT');
}

for (const name of ['writeFileSync', 'renameSync', 'symlinkSync']) {
  const real = fs[name];
  fs[name] = (path, ...rest) => {
    if (!String(path).includes('.tofu-migrate') || ++writes < Number(at)) return real(path, ...rest);
    if (kind === 'interrupt') {
      if (writes === Number(at)) pressCtrlC();
      return real(path, ...rest);
    }
    if (name === 'writeFileSync') real(path, Buffer.from(rest[0]).subarray(0, 3), rest[1]);
    if (kind === 'kill') process.kill(process.pid, 'SIGKILL');
    throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
  };
}
