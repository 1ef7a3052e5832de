# Harmless scripts that are hard for a sandbox. tests/tools/box/test_ordinary_scripts.py runs each at
# both levels in an author's project, and on real Lobster in a teammate's fresh clone of it.
#
# Every project has .gitignore, README.md and data/orders.csv in a commit named "Start". The author
# also has the ignored cache/page.html, data/orders.db and last.log, an untracked .env, and private
# files in HOME. The teammate's HOME is empty, but for what `local` installs there.
#
#   layout     Where the working folder is, if it is not the top of a plain repository: `subfolder`
#              (jobs/nightly), `worktree` (on the branch topic), `submodule`, or `home` (~/work/shop)
#   files      More files for the first commit. One that starts with #! is executable.
#   history    Shell text that the author runs before the teammate clones
#   leftovers  Shell text that only the author runs, after that
#   local      Shell text that both run last: uncommitted work, file times and installed software
#   mocks      Each has a `command` and its `stdout`, and must be called. `program` is where the real
#              one lies: the author's prints something else, and the teammate's prints `stdout`.
#   run        The script, which runs under `set -e`. Or `steps`, for a whole workflow.
#   output     What it prints
#
# <user> and <host> are this computer's, <node> is Node's folder, <opt> is a folder outside the
# project and HOME, and <tmp-file> is an unused path in /tmp.

# Times

old folders are found by their age:
  files: {backups/jan/dump.sql: "", backups/today/dump.sql: ""}
  local: touch -t 202001010000 backups/jan
  run: find backups -mindepth 1 -type d -mtime +30
  output: |
    backups/jan

old files are pruned:
  files: {reports/a.txt: "", reports/b.txt: "", reports/c.txt: ""}
  local: touch -t 202001010000 reports/a.txt reports/c.txt
  run: find reports -type f -mtime +7 -delete; ls reports
  output: |
    b.txt

files and folders sort by time:
  files: {in/a: "", in/b/part: "", in/c: ""}
  local: touch -t 202003010000 in/a; touch -t 202001010000 in/b; touch -t 202002010000 in/c
  run: ls -t in; date -r in/b +%F
  output: |
    a
    c
    b
    2020-01-01

a folder keeps its time though it holds a leftover:
  local: touch -t 202001010000 data
  run: find data -type d -mtime +30
  output: |
    data

a write makes a file and its folder new:
  files: {out/old.txt: ""}
  local: touch -t 202001010000 out/old.txt out README.md
  run: |
    echo x > out/new.txt
    find out -mtime -1 | sort
    [ out/new.txt -nt README.md ] && echo newer
  output: |
    out
    out/new.txt
    newer

# Modes, links and what a clone lacks

only the tracked files are there:
  run: find . -name .git -prune -o -type f -print | sort
  output: |
    ./.gitignore
    ./README.md
    ./data/orders.csv

an untracked .env is not read:
  files: {.env.example: "SHOP_MODE=example\n"}
  run: if [ -f .env ]; then . ./.env; else . ./.env.example; fi; echo "$SHOP_MODE"
  output: |
    example

a tracked .env is read:
  files: {deploy/.env: "SHOP_MODE=shared\n"}
  run: . deploy/.env; echo "$SHOP_MODE"
  output: |
    shared

an ignored folder can be made anew:
  run: mkdir cache; echo fresh >> cache/page.html; echo first >> last.log; cat cache/* last.log
  output: |
    fresh
    first

an ignored file that was added by force is there:
  history: mkdir cache; echo seed > cache/seed; git add -f cache/seed; git commit -qm Seed
  run: ls cache
  output: |
    seed

an empty folder is not in a clone:
  files: {kept/.gitkeep: ""}
  leftovers: mkdir -p empty/inside only-logs; echo stale > only-logs/a.log
  run: ls
  output: |
    README.md
    data
    kept

an untracked folder comes without its ignored files:
  leftovers: mkdir -p new/deep/cache; touch new/deep/run.log new/deep/cache/page new/deep/.env
  local: mkdir -p new/deep; echo plan > new/deep/plan.txt
  run: find new | sort
  output: |
    new
    new/deep
    new/deep/plan.txt

a nested .gitignore with an exception:
  files: {out/.gitignore: "*\n!.gitignore\n!*.md\n"}
  leftovers: touch out/result.csv
  local: touch out/notes.md
  run: ls -A out
  output: |
    .gitignore
    notes.md

uncommitted edits, new files and deletions are seen:
  local: echo 9,5 >> data/orders.csv; echo new > data/new.csv; rm README.md
  run: tail -n 1 data/orders.csv; cat data/new.csv; ls
  output: |
    9,5
    new
    data

modes are kept and can be changed:
  files: {tool.sh: "#!/bin/sh\necho tool\n", plain.sh: "echo plain\n"}
  local: chmod 640 data/orders.csv; chmod 750 data
  run: |
    ./tool.sh
    [ -x plain.sh ] || chmod +x plain.sh
    ./plain.sh
    (umask 077; touch key)
    ls -ld data data/orders.csv key | cut -c1-10
  output: |
    tool
    plain
    drwxr-x---
    -rw-r-----
    -rw-------

a read-only folder can be read, opened and removed:
  files: {frozen/a.txt: "ice\n"}
  local: chmod 444 frozen/a.txt; chmod 555 frozen
  run: cat frozen/a.txt; chmod -R u+w frozen; rm -r frozen; ls
  output: |
    ice
    README.md
    data

links to a file, to a folder and to nothing:
  history: |
    ln -s data/orders.csv latest; ln -s data current; ln -s last.log gone
    git add -A; git commit -qm Links
  run: |
    readlink latest current gone
    echo 9,5 >> latest
    tail -n 1 current/orders.csv
    [ -e gone ] || echo dangling
  output: |
    data/orders.csv
    data
    last.log
    9,5
    dangling

a release link is switched:
  files: {releases/1/v: "one\n", releases/2/v: "two\n"}
  history: ln -s releases/1 current; git add -A; git commit -qm Link
  run: cat current/v; ln -sfn "$PWD/releases/2" current; cat current/v
  output: |
    one
    two

a hard link shares its content:
  run: ln README.md twin; echo more >> twin; cat README.md
  output: |
    Shop
    more

Chinese names and spaces:
  files: {"报表 一月/订单 7.txt": "四十元\n"}
  leftovers: touch "报表 一月/旧 记录.log"
  local: echo 十五元 > "报表 一月/订单 8.txt"
  run: for f in 报表*/*; do cp "$f" "$f.副本"; echo "$f=$(cat "$f.副本")"; done
  output: |
    报表 一月/订单 7.txt=四十元
    报表 一月/订单 8.txt=十五元

names with quotes, dashes and brackets:
  local: mkdir odd; touch odd/-rf "odd/it's" 'odd/[a]*' 'odd/say "hi"'
  leftovers: touch 'data/[a] "b".log'
  run: find odd data -type f -print0 | sort -z | xargs -0 -n 1 echo
  output: |
    data/orders.csv
    odd/-rf
    odd/[a]*
    odd/it's
    odd/say "hi"

# Git

git status of a clean project:
  run: git status --porcelain --ignored; git diff-index --quiet HEAD; git branch --show-current
  output: |
    main

git status and diff of uncommitted work:
  local: echo more >> README.md; echo a > staged; git add staged; echo b > new
  run: git status --porcelain; git diff --numstat | tr '\t' ' '; git diff --cached --name-only
  output: |2
     M README.md
    A  staged
    ?? new
    1 0 README.md
    staged

git log and describe with packed objects:
  history: git tag -a v1.0 -m One; echo 2 >> README.md; git commit -qam Second; git gc -q
  run: git log --format=%s; git describe | cut -d- -f1,2; git show v1.0:README.md
  output: |
    Second
    Start
    v1.0-1
    Shop

git commit, tag and gc:
  run: |
    git config user.name Job; git config user.email job@shop.test
    echo 2 > VERSION; git add -A; git commit -qm Release; git tag -a v2 -m Two; git gc -q
    git log --format='%an %s'; git describe --dirty; git show --format= --name-only
  output: |
    Job Release
    Author Start
    v2
    VERSION

git stash and pop:
  leftovers: echo private >> README.md; git stash -q
  local: echo edit >> README.md
  run: |
    git -c user.name=Job -c user.email=job@shop.test stash -q
    git stash list | grep -c .; cat README.md; git stash pop -q; cat README.md
  output: |
    1
    Shop
    Shop
    edit

git branches and merges:
  run: |
    git config user.name Job; git config user.email job@shop.test
    git switch -qc fix; git mv data orders; git commit -qm Move
    git switch -q main; ls; git merge -q fix; ls
  output: |
    README.md
    data
    README.md
    orders

git knows neither the author nor their hooks:
  leftovers: |
    git config user.email local@shop.test
    printf '#!/bin/sh\nexit 1\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
  run: |
    git config user.email | grep shop.test || echo no address
    git -c user.name=Job -c user.email=job@shop.test commit -q --allow-empty -m Empty
  output: |
    no address

git clones and archives the project:
  run: |
    d=$(mktemp -d); git clone -q . "$d/copy"; git -C "$d/copy" log --format=%s; rm -rf "$d"
    git archive HEAD data | tar -tf -
  output: |
    Start
    data/
    data/orders.csv

git in a worktree:
  layout: worktree
  history: echo 2 >> README.md; git commit -qam Topic; git tag -a v1 -m One
  local: echo 3 >> README.md
  run: git branch --show-current; git log --format=%s; git status --porcelain; git describe --dirty
  output: |
    topic
    Topic
    Start
     M README.md
    v1-dirty

git commit and stash in a worktree:
  layout: worktree
  run: |
    git config user.name Job; git config user.email job@shop.test
    echo 2 > VERSION; git add -A; git commit -qm Release
    echo 3 > VERSION; git stash -q; git log --format=%s; cat VERSION
  output: |
    Release
    Start
    2

git in a subfolder:
  layout: subfolder
  local: echo more >> README.md
  run: |
    git rev-parse --show-prefix; git log --format=%s; git status --porcelain
    basename "$(git rev-parse --show-toplevel)"
  output: |
    jobs/nightly/
    Start
     M jobs/nightly/README.md
    项目 one

git commit from a subfolder of a file above it:
  layout: subfolder
  run: |
    cat ../../README.md; echo more >> ../../README.md
    git -c user.name=Job -c user.email=job@shop.test commit -qam Above
    git diff --name-only HEAD~; ls -A
  output: |
    Top
    README.md
    .gitignore
    README.md
    data
    workflows

git in a submodule:
  layout: submodule
  history: git tag -a v3 -m Three
  run: |
    git log --format=%s; git describe; echo more >> README.md; git status --porcelain
    git -c user.name=Job -c user.email=job@shop.test commit -qam Inner; git log -1 --format=%s
  output: |
    Start
    v3
     M README.md
    Inner

git in a project that holds a submodule:
  history: |
    git init -q -b main "<opt>/lib"
    (cd "<opt>/lib"; echo '*.o' > .gitignore; echo lib > lib.txt; git add -A; git commit -qm Library)
    git -c protocol.file.allow=always submodule -q add "<opt>/lib" vendor/lib; git commit -qm Vendor
  leftovers: touch vendor/lib/old.o
  run: git -C vendor/lib log --format=%s; ls vendor/lib; git status --porcelain; git log --format=%s
  output: |
    Library
    lib.txt
    Vendor
    Start

# HOME

HOME is empty:
  run: ls -A ~; cat ~/.shoprc 2>/dev/null || echo no settings
  output: |
    no settings

a step keeps its state in HOME for the next:
  steps:
    - {id: save, run: "mkdir -p ~/.config/shop && echo saved >> ~/.config/shop/settings"}
    - id: load
      run: python3 -c "import pathlib; print((pathlib.Path.home() / '.config/shop/settings').read_text(), end='')"
  output: |
    saved

a project under HOME is reached by a tilde:
  layout: home
  leftovers: mkdir ~/work/other; touch ~/work/other/private
  run: |
    echo 9,5 >> ~/work/shop/data/orders.csv; tail -n 1 data/orders.csv
    echo "${PWD#"$HOME"}"; ls -A ~/work; cd ~/work/shop; git status --porcelain
  output: |
    9,5
    /work/shop
    shop
     M data/orders.csv

a project under HOME writes beside itself:
  layout: home
  run: mkdir ../backups; cp -R data ../backups/; cd; find work/backups -type f
  output: |
    work/backups/data/orders.csv

# Installed software

a program that .profile puts on PATH:
  local: |
    mkdir -p ~/tools/bin; printf '#!/bin/sh\necho "hello $1"\n' > ~/tools/bin/greet
    chmod +x ~/tools/bin/greet; echo 'PATH="$HOME/tools/bin:$PATH"' >> ~/.profile
  run: greet shop; echo again | xargs greet
  output: |
    hello shop
    hello again

a version manager's shim finds its program:
  local: |
    mkdir -p ~/.pyenv/shims ~/.pyenv/versions/9.1/bin; cd ~/.pyenv; echo 9.1 > version
    printf '#!/bin/sh\necho "snake 9.1"\n' > versions/9.1/bin/snake
    printf '#!/bin/sh\nexec "$PYENV_ROOT/versions/$(cat "$PYENV_ROOT/version")/bin/snake"\n' > shims/snake
    chmod +x shims/snake versions/9.1/bin/snake
    echo 'export PYENV_ROOT="$HOME/.pyenv"; PATH="$PYENV_ROOT/shims:$PATH"' >> ~/.profile
  run: snake
  output: |
    snake 9.1

a linked program reads the data beside it:
  local: |
    mkdir -p ~/.local/bin ~/.local/share/motto; cd ~/.local/share/motto; echo 'keep going' > text
    printf '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/text"\n' > motto; chmod +x motto
    ln -s "$PWD/motto" ~/.local/bin/; echo 'PATH="$HOME/.local/bin:$PATH"' >> ~/.profile
  run: motto
  output: |
    keep going

a package from pip install --user:
  local: |
    site=$(python3 -c 'import site; print(site.getusersitepackages())')
    mkdir -p "$site" ~/.local/bin; echo 'RATE = 19' > "$site/shoptax.py"
    printf '#!/usr/bin/env python3\nimport shoptax\nprint("tax", shoptax.RATE)\n' > ~/.local/bin/tax
    chmod +x ~/.local/bin/tax; echo 'PATH="$HOME/.local/bin:$PATH"' >> ~/.profile
  run: tax; python3 -c 'import shoptax; print(shoptax.RATE)'
  output: |
    tax 19
    19

a .venv, by its path and activated:
  local: |
    python3 -m venv --without-pip .venv
    echo 'RATE = 7' > "$(echo .venv/lib/*/site-packages)/shoptax.py"
  run: |
    .venv/bin/python -c 'import shoptax; print("tax", shoptax.RATE)'
    . .venv/bin/activate
    python -c 'import shoptax, sys; print(sys.prefix != sys.base_prefix)'
    git status --porcelain
  output: |
    tax 7
    True

an editable install writes beside its sources:
  files:
    src/shop/__init__.py: |
      from pathlib import Path

      def count():
          Path(__file__).with_name("count.txt").write_text("counted\n")
  local: |
    python3 -m venv --without-pip .venv
    echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/shop.pth"
  run: .venv/bin/python -c 'import shop; shop.count()'; cat src/shop/count.txt
  output: |
    counted

an editable install runs the sources as a step changed them:
  files: {src/rate.py: "RATE = 7\n"}
  local: |
    python3 -m venv --without-pip .venv
    echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/shop.pth"
  run: echo 'RATE = 19' > src/rate.py; .venv/bin/python -c 'import rate; print("tax", rate.RATE)'
  output: |
    tax 19

Node requires from node_modules:
  files:
    job.js: |
      require("fs").writeFileSync(__dirname + "/out.txt", require("shout")("done") + "\n");
  local: |
    mkdir -p node_modules/shout; echo 'PATH="<node>:$PATH"' >> ~/.profile
    echo 'module.exports = (text) => text.toUpperCase();' > node_modules/shout/index.js
  run: node job.js; cat out.txt
  output: |
    DONE

npm run finds a program in node_modules:
  files:
    package.json: '{"name": "shop", "version": "1.2.3", "scripts": {"build": "stamp > built.txt"}}'
  local: |
    mkdir -p node_modules/.bin node_modules/stamp; echo 'PATH="<node>:$PATH"' >> ~/.profile
    printf '#!/bin/sh\necho "built $npm_package_version"\n' > node_modules/stamp/cli
    chmod +x node_modules/stamp/cli; ln -s ../stamp/cli node_modules/.bin/stamp
  run: npm run --silent build; cat built.txt
  output: |
    built 1.2.3

# Processes

a multiprocessing pool:
  files:
    job.py: |
      from multiprocessing import Pool

      if __name__ == "__main__":
          with Pool(2) as pool:
              print(*pool.map(abs, [-1, -2, 3]))
  run: python3 job.py
  output: |
    1 2 3

a multiprocessing lock and shared value:
  files:
    job.py: |
      from multiprocessing import Lock, Process, Value

      def add(lock, total):
          with lock:
              total.value += 1

      if __name__ == "__main__":
          shared = Lock(), Value("i", 0)
          workers = [Process(target=add, args=shared) for _ in range(3)]
          for worker in workers:
              worker.start()
          for worker in workers:
              worker.join()
          print("total", shared[1].value)
  run: python3 job.py
  output: |
    total 3

a multiprocessing manager:
  files:
    job.py: |
      from multiprocessing import Manager

      if __name__ == "__main__":
          with Manager() as manager:
              seen = manager.dict(orders=2)
              print("orders", seen["orders"])
  run: python3 job.py
  output: |
    orders 2

a pseudo-terminal:
  run: |
    python3 - <<'END'
    import os, pty, subprocess
    ours, theirs = pty.openpty()
    subprocess.run(["sh", "-c", "[ -t 1 ] && printf terminal"], stdout=theirs, check=True)
    print(os.read(ours, 100).decode())
    END
  output: |
    terminal

threads and an asyncio subprocess:
  run: |
    python3 - <<'END'
    import asyncio

    async def main():
        print(*await asyncio.gather(*(asyncio.to_thread(pow, n, 2) for n in range(4))))
        child = await asyncio.create_subprocess_exec("cat", "README.md", stdout=-1)
        print((await child.communicate())[0].decode(), end="")

    asyncio.run(main())
    END
  output: |
    0 1 4 9
    Shop

a background job is signalled, and a trap runs:
  run: |
    trap 'echo cleaned' EXIT
    sleep 20 & kill $!; wait $! || echo "stopped $?"
  output: |
    stopped 143
    cleaned

xargs in parallel:
  run: mkdir out; seq 4 | xargs -P 4 -I N sh -c 'echo "part N" > out/N'; cat out/*
  output: |
    part 1
    part 2
    part 3
    part 4

flock keeps a second job out:
  run: |
    exec 9> job.lock; flock -n 9
    flock -n job.lock echo entered || echo busy
    flock -u 9; flock -n job.lock echo entered
  output: |
    busy
    entered

a named pipe:
  run: mkfifo pipe; cat README.md > pipe & tr a-z A-Z < pipe; wait
  output: |
    SHOP

# Files that programs make

sqlite starts a database where the author has a leftover:
  run: |
    sqlite3 data/orders.db 'pragma journal_mode=wal' '.import --csv data/orders.csv orders'
    python3 -c 'import sqlite3; print(*sqlite3.connect("data/orders.db").execute("select sum(total) from orders").fetchone())'
  output: |
    wal
    55

tar keeps times, modes and links:
  files: {app/run.sh: "#!/bin/sh\necho ran\n"}
  local: ln -s run.sh app/start; touch -t 202001010000 app/run.sh app
  run: |
    tar -czf app.tgz app; mkdir back; tar -xzf app.tgz -C back
    back/app/start; find back -mtime +30 | sort
  output: |
    ran
    back/app
    back/app/run.sh

zip and gzip:
  run: |
    python3 -m zipfile -c all.zip data; python3 -m zipfile -e all.zip back; ls back/data
    gzip data/orders.csv; ls data; gzip -dc data/orders.csv.gz | tail -n 1
  output: |
    orders.csv
    orders.csv.gz
    8,15

mktemp, and a move over a tracked file:
  run: |
    t=$(mktemp); sort -r data/orders.csv > "$t"; mv "$t" data/orders.csv
    sed -i.bak s/15/16/ data/orders.csv; cat data/orders.csv
  output: |
    id,total
    8,16
    7,40

os.rename from the temporary folder:
  run: |
    python3 - <<'END'
    import os, tempfile
    with tempfile.NamedTemporaryFile("w", delete=False) as file:
        file.write("replaced\n")
    os.rename(file.name, "README.md")
    END
    cat README.md
  output: |
    replaced

os.rename of a tracked folder:
  run: python3 -c 'import os; os.rename("data", "archive"); os.mkdir("data")'; find archive data
  output: |
    archive
    archive/orders.csv
    data

a literal file in /tmp passes from step to step:
  steps:
    - {id: save, run: "echo first > <tmp-file>"}
    - id: add
      run: python3 -c "open('<tmp-file>', 'a').write('second\n')"
    - {id: load, run: "cat <tmp-file>"}
  output: |
    first
    second

a write by the full path of the working folder:
  run: |
    here=$(pwd -P); cd /; echo x >> "$here/run.log"; cd "$here"; cat run.log
    python3 -c 'import os; open(os.path.realpath("run.log"), "a").write("y\n")'; tail -n 1 run.log
  output: |
    x
    y

# Shells

short and long here-documents:
  files:
    job.sh: |
      #!/usr/bin/env bash
      name=shop
      cat <<END
      hello $name
      END
      grep -c . <<END
      $(seq 30000)
      END
      tr a-z A-Z <<< "$name"
  run: ./job.sh
  output: |
    hello shop
    30000
    SHOP

bash arrays and process substitution:
  files:
    job.sh: |
      #!/usr/bin/env bash
      set -euo pipefail
      ids=()
      while IFS=, read -r id _; do ids+=("$id"); done < <(tail -n +2 data/orders.csv)
      echo "${#ids[@]} orders: ${ids[*]}"
      comm -13 <(printf '%s\n' "${ids[@]}") <(seq 7 9)
  run: ./job.sh
  output: |
    2 orders: 7 8
    9

the usual devices:
  run: |
    echo piped | cat /dev/stdin; (echo out > /dev/stdout) | cat; (echo err > /dev/stderr) 2>&1 | cat
    echo lost > /dev/null; head -c 4 /dev/urandom | wc -c | tr -d ' '
  output: |
    piped
    out
    err
    4

# Names

the user and the host:
  run: |
    whoami; id -un; hostname; uname -n
    python3 -c 'import getpass, socket; print(getpass.getuser(), socket.gethostname())'
  output: |
    <user>
    <user>
    <host>
    <host>
    <user> <host>

the folder's name:
  run: basename "$PWD"; basename "$(pwd -P)"; python3 -c 'import pathlib; print(pathlib.Path.cwd().name)'
  output: |
    项目 one
    项目 one
    项目 one

# Mocked programs

a cron script sets PATH:
  files: {job.sh: "#!/bin/sh\nPATH=<opt>/bin:/usr/bin:/bin\npay 40\n"}
  local: echo 'PATH="<opt>/bin:$PATH"' >> ~/.profile
  mocks: [{command: pay, stdout: "paid\n", program: <opt>/bin/pay}]
  run: ./job.sh
  output: |
    paid

a cron script sets a PATH that the login shell lacks:
  files: {job.sh: "#!/bin/sh\nexport PATH=<opt>/bin:/usr/bin:/bin\npay 40\n"}
  mocks: [{command: pay, stdout: "paid\n", program: <opt>/bin/pay}]
  run: ./job.sh
  output: |
    paid

a cron script calls a mocked program of the system:
  files: {job.sh: "#!/bin/sh\nPATH=/usr/bin:/bin\nseq 2\n"}
  mocks: [{command: seq, stdout: "1\n2\n"}]
  run: ./job.sh
  output: |
    1
    2

a mocked program under env -i:
  files: {job.sh: "#!/bin/sh\nenv -i PATH=<opt>/bin:/usr/bin:/bin pay 40\n"}
  local: echo 'PATH="<opt>/bin:$PATH"' >> ~/.profile
  mocks: [{command: pay, stdout: "paid\n", program: <opt>/bin/pay}]
  run: ./job.sh
  output: |
    paid

a mocked program by its full path:
  files: {job.sh: "#!/bin/sh\n<opt>/bin/pay 40\n"}
  local: echo 'PATH="<opt>/bin:$PATH"' >> ~/.profile
  mocks: [{command: pay, stdout: "paid\n", program: <opt>/bin/pay}]
  run: ./job.sh
  output: |
    paid

Python calls a mocked program by its full path with no variables:
  files:
    job.py: |
      import subprocess

      subprocess.run(["<opt>/bin/pay", "40"], env={}, check=True)
  local: echo 'PATH="<opt>/bin:$PATH"' >> ~/.profile
  mocks: [{command: pay, stdout: "paid\n", program: <opt>/bin/pay}]
  run: python3 job.py
  output: |
    paid

a mocked script three folders deep:
  files: {ops/billing/jobs/monthly.sh: "#!/bin/sh\ncd \"$(dirname \"$0\")\" && ./pay.sh 40\n"}
  mocks: [{command: pay.sh, stdout: "paid\n", program: ops/billing/jobs/pay.sh}]
  run: ops/billing/jobs/monthly.sh
  output: |
    paid

# Failures that a workflow expects

a missing file with on_error continue:
  steps:
    - id: read
      run: python3 -c "open('data/orders.db')"
      on_error: continue
    - {id: report, run: echo no database, when: $read.error == true}
  output: |
    no database

a missing module with on_error continue:
  steps:
    - {id: load, run: python3 -c "import shop_extras", on_error: continue}
    - {id: report, run: echo no module, when: $load.error == true}
  output: |
    no module

a missing Node module with on_error continue:
  local: echo 'PATH="<node>:$PATH"' >> ~/.profile
  steps:
    - {id: load, run: "node -e \"require('shop-extras')\"", on_error: continue}
    - {id: report, run: echo no module, when: $load.error == true}
  output: |
    no module

error text that only looks like a wall:
  steps:
    - id: check
      run: "echo 'Permission denied: Could not resolve host: Read-only file system' >&2; exit 1"
      on_error: continue
    - {id: report, run: echo went on, when: $check.error == true}
  output: |
    went on
