// Makes a test's Node programs see the test's own clock, user and host.
//
// A step loads this file with NODE_OPTIONS=--require, before every program. It reads:
//
//     LOBSTER_NB_CLOCK   seconds to add to the real clock
//     LOBSTER_NB_USER    the user's name
//     LOBSTER_NB_HOST    the host's name
//
// It never prints. `sitecustomize.py` does the same job for Python.
"use strict";

const RealDate = Date;

// Sends calls of `owner[name]` to `replacement(real, ...args)`. A proxy keeps the function's name
// and the hidden properties that `util.promisify` reads.
function replace(owner, name, replacement) {
  owner[name] = new Proxy(owner[name], {
    apply: (real, self, args) => replacement(real.bind(self), ...args),
  });
}

function setClock(seconds) {
  const offset = Math.round(Number(seconds) * 1000);
  if (!offset || !Number.isFinite(offset)) return;
  shiftDate(offset);
  shiftFileTimes(offset);
}

// `new Date()` does not ask `Date.now`, so the constructor must be replaced too. A proxy shares the
// real prototype, which keeps `instanceof` true for the dates that Node itself makes.
function shiftDate(offset) {
  replace(RealDate, "now", (real) => real() + offset);
  const now = RealDate.now;
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    apply: () => new RealDate(now()).toString(),
    construct: (real, args, subclass) =>
      Reflect.construct(real, args.length ? args : [now()], subclass),
  });

  if (typeof Intl === "undefined") return;
  const formats = Intl.DateTimeFormat.prototype;
  replace(formats, "formatToParts", (real, date = now()) => real(date));
  // `format` is a getter, which gives a function that is bound to its formatter.
  const getFormat = Object.getOwnPropertyDescriptor(formats, "format").get;
  Object.defineProperty(formats, "format", {
    get() {
      const format = getFormat.call(this);
      return (date = now()) => format(date);
    },
  });
}

// The kernel stamps files with the real clock, so under a moved one a new file would look years
// old. We add the offset to the times that a program reads, and take it from those that it writes.
function shiftFileTimes(offset) {
  const fs = require("fs");

  function shifted(stats) {
    if (!stats) return stats;
    for (const name of ["atime", "mtime", "ctime", "birthtime"]) {
      const isBig = typeof stats[`${name}Ms`] === "bigint";
      stats[`${name}Ms`] += isBig ? BigInt(offset) : offset;
      if (isBig) stats[`${name}Ns`] += BigInt(offset) * 1000000n;
      stats[name] = new RealDate(Math.round(Number(stats[`${name}Ms`])));
    }
    return stats;
  }

  // A time is a date, or seconds as a number or a string. Node takes a negative number to mean now,
  // so we leave one alone, and give our own result as a string.
  function unshifted(time) {
    if (time instanceof RealDate) return new RealDate(time.getTime() - offset);
    const isSeconds = typeof time === "string" || (typeof time === "number" && time >= 0);
    return isSeconds && Number.isFinite(+time) ? String(time - offset / 1000) : time;
  }

  const shiftedCallback = (arg) =>
    typeof arg === "function" ? (error, stats) => arg(error, shifted(stats)) : arg;
  const readLater = (real, ...args) => real(...args).then(shifted);
  const write = (real, file, atime, mtime, ...rest) =>
    real(file, unshifted(atime), unshifted(mtime), ...rest);

  for (const prefix of ["", "l", "f"]) {
    replace(fs, `${prefix}statSync`, (real, ...args) => shifted(real(...args)));
    replace(fs, `${prefix}stat`, (real, ...args) => real(...args.map(shiftedCallback)));
    replace(fs, `${prefix}utimesSync`, write);
    replace(fs, `${prefix}utimes`, write);
  }
  for (const prefix of ["", "l"]) {
    replace(fs.promises, `${prefix}stat`, readLater);
    replace(fs.promises, `${prefix}utimes`, write);
  }
  // Node does not export the class of open files, so each is changed as it is opened.
  replace(fs.promises, "open", async (open, ...args) => {
    const file = await open(...args);
    replace(file, "stat", readLater);
    replace(file, "utimes", (real, ...times) => real(...times.map(unshifted)));
    return file;
  });
}

function setUser(username) {
  replace(require("os"), "userInfo", (_real, options) => {
    const text = (value) => (options?.encoding === "buffer" ? Buffer.from(value) : value);
    return {
      uid: process.getuid(),
      gid: process.getgid(),
      username: text(username),
      homedir: text(process.env.HOME ?? "/"),
      shell: text("/bin/sh"),
    };
  });
}

function setHost(name) {
  const os = require("os");
  replace(os, "hostname", () => name);
  os.hostname[Symbol.toPrimitive] = () => name; // Node allows `${os.hostname}`, with no call
}

// A second copy of this file must not move the clock again.
const loaded = Symbol.for("lobster_nb.machine");
if (!process[loaded]) {
  process[loaded] = true;
  for (const [setPart, value] of [
    [setClock, process.env.LOBSTER_NB_CLOCK],
    [setUser, process.env.LOBSTER_NB_USER],
    [setHost, process.env.LOBSTER_NB_HOST],
  ]) {
    try {
      if (value) setPart(value);
    } catch {
      // An unusual Node loses this part, not the program.
    }
  }
  // `import { hostname } from "os"` reads a copy of the exports, which this brings up to date.
  require("module").syncBuiltinESMExports();
}
