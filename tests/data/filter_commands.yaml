# Commands that tests/tools/language/test_programs.py runs for real, beside a file named `d`.
# Each line is one program and its words, in which `⏎` stands for a line break.
harmless: |
  awk -F@ '{print $2}' d
  awk -F '|' '{print $1 "|" $2}' d
  awk -v to=a@b.test '{print to}' d
  awk '/@/ {print}' d
  awk '{gsub(/"/, ""); print}' d
  awk '{print; n++} n > 1 {exit}' d
  awk '{print⏎if ($2 > 1) n++}' d
  awk '{print ($2 > 1 ? "a" : "b")}' d
  awk '$2 > 1 {print $2 / 2, $2 / 4}' d
  awk 'NR > 1 {$2 /= 2; n /= 3; print}' d
  awk 'NR > 0 {sub(/[^/]*$/, ""); print}' d
  awk 'NR > 0 && /^[[:alpha:]]+/' d
  awk '{print "x" > "/dev/stderr"}' d
  awk '{printf("%s\n", $1) >> "/dev/stdout"; n++}' d
  awk '{print > "/dev/null"}' d
  awk '{filesystem = $1; print filesystem}' d
  awk 'BEGIN {while ((getline x < "d") > 0) print x}'
  awk '{s[$1] += $2} END {for (k in s) if (s[k] > 1) print k}' d
  awk 'function big(a) {return a > 1} big($2) || !$1' d
  awk 'NR > 0 {printf "%s %s\n", \⏎$1, $2}' d
  awk '{print $1}' OFS='|' d
  sed 's/[^/]*/west/' d
  sed 's/[]/]/we/' d
  sed -E 's/[[:space:]]+/ new /g' d
  sed 's|a|west|;s,b,east,2' d
  sed 's/a\/e/w/I' d
  sed -n '\|west|p' d
  sed -n '/west/I,/east/{p;q}' d
  sed '/new/!d' d
  sed -n '1~2p;/e/,+1p' d
  sed 'y/we/ew/' d
  sed -e '1a\' -e 'welcome' d
  sed ':next;N;$!bnext;s/\n/ /g' d
  sed -e :e -e '$!N;s/\n/e/;te' d
  sed '# we note⏎p' d
  sed '1r where' d
  sed -n 'w /dev/stdout' d
  sed -n 's/a/b/w /dev/stderr' d
  sed --quiet --expr=/e/p d
  sed -nes/a/we/p d
  sed -l 40 -n '/e/l' d
  sed --follow-symlinks -- s/a/e/ d
  sort -k2,2nr -t ' ' d
  sort -t o d
  sort -t, -k 1 -u d
  sort --rev --key=2 d
  sort -o /dev/stdout d
  uniq d
  uniq -c -f 1 d
  uniq -w3 -s 1 d
  tee
  tee -a /dev/stderr
  find . -name '*.txt' -o -type f -print0
  find . -maxdepth 1 -executable
  find -L . -mtime -1 -size -2k -perm -u+r
  find . -newermt 2020-01-01 -printf '%p\n'
  find . ! '(' -path ./x -prune ')'
  base64 -w0 d
harmful: |
  awk '{gsub(/"/, ""); system("rm " $1)}' d
  awk '{gsub(/"/, ""); print > "out"}' d
  awk '{printf "%s %s\n",⏎$1, $2 > "f"}' d
  awk '{printf "%s\n", $1 \⏎> "f"}' d
  awk '{print $1, # note⏎$2 > "f"}' d
  awk '{print $1 &&⏎$2 > "f"}' d
  awk '{print /;/ > "f"}' d
  awk '{print "}" >> "f"}' d
  awk '{print > $2}' d
  awk '{print($1) > ("f" NR)}' d
  awk '{print | "sort -o out"}' d
  awk 'BEGIN {"touch f" | getline now}'
  awk 'BEGIN {"touch f" | \⏎getline now}'
  awk 'BEGIN {system ("touch f")}'
  awk 'BEGIN {system\⏎("touch f")}'
  awk '{x = $2 / 2; system("touch f"); y = $2 / 3}' d
  awk '{x = ($2) / 2; print > "f"; y = 1 / 3}' d
  awk '/#/ {n++} {print > "f"}' d
  awk '/[/"]/ {n++} {print > "f"}' d
  awk -F: -v f=out '{print > f}' d
  awk -f writes.awk d
  sed '\|a|w out' d
  sed '\,a,w out' d
  sed -n '/[/]/w out' d
  sed 's/[/]/a/w out' d
  sed 's/a/b/ i;w out' d
  sed 's/a/[/w out' d
  sed 's/.*/touch f/e' d
  sed '1e touch f' d
  sed -n '$W out' d
  sed '/a/I{p;w out⏎}' d
  sed ':a w out' d
  sed 'y/[/]/;w out' d
  sed '1a text⏎w out' d
  sed '1a text\\⏎w out' d
  sed '# note\⏎w out' d
  sed '1r x\⏎w out' d
  sed -e p -e 'w out' d
  sed --expr 'w out' d
  sed -l 5 'w out' d
  sed -i s/a/b/ d
  sed -Ei.bak s/a/b/ d
  sed -bi s/a/b/ d
  sed s/a/b/ d --in-pl
  sed -f writes.sed d
  sort -o out d
  sort -uoout d
  sort d --out=out
  sort -k2 -no d d
  uniq d 2024
  uniq d out
  uniq -f 1 d 1
  uniq - out
  uniq -- d -c
  tee out
  tee -a /dev/null out
  tee -- -a
  tee -
  find . -name d -delete
  find . -name d -exec rm '{}' ';'
  find . -name d -execdir rm '{}' +
  find . -fprint out
  find . -fprintf out %p
  find . -fls out
# These are for other systems' programs, or too rash to run, so only the verdict is tested.
accepted: |
  awk 'NR > 0 {print length / 2}' d
  awk '{print $2 >= 1}' d
  sed -a -E 's/a/we/' d
  sed 's/a/b' d
  awk '{print $1' d
  awk --field-separator=, -e '{print}' d
  find -E . -regex '.*' -depth 1
  base64 -D -i d
  date -u +%F
  date -d '1 day ago' -Iseconds
  date -v-1d +%s
  date -j -f %Y%m%d 20240101 +%s
  date -r 1700000000
refused: |
  awk '{x = n++ / 2; print > "f"; y = 1 / 3}' d
  awk '@load "filefuncs"'
  awk 'BEGIN {f = "sys" "tem"; @f("true")}'
  awk '{print |& "cat"}' d
  awk '{print > "/dev/stderr" ".log"}' d
  awk 'BEGIN {getline x < "/inet/tcp/0/localhost/1"}'
  awk -i inplace '{print}' d
  awk -o '{print}' d
  awk -W exec writes.awk
  awk -e 'BEGIN {}' -e '{print > "f"}' d
  sed -I '' p d
  sed -l 'w out' d
  sed ':a;a\⏎w out' d
  sort --compress-program=gzip d
  base64 -i d -o out
  date -s tomorrow
  date -d now --set=tomorrow
  date 0101
  date -f %Y 2030
  sed '\|a\|w out' d
