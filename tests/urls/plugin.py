"""A transfer plugin for box://PATH, which is the file /PATH."""

from tests.integration.pools import write_script

_BODY = r"""
if [ "$1" = -classad ]; then
    printf 'Warning: no settings\n\nMultipleFileSupport = true\nSupportedMethods = "Box,crate"\n'
    exit
fi
while read -r ad; do
    url=$(echo "$ad" | sed 's/.*Url = "\([^"]*\)".*/\1/')
    here=$(echo "$ad" | sed 's/.*LocalFileName = "\([^"]*\)".*/\1/')
    there=/${url#*://}; there=${there%%\?*}
    case $there in *crash) echo "no luck with ${url##*=}" >&2; exit 7;; esac
    if [ "$5" = -upload ]; then cp "$here" "$there"; else cp "$there" "$here"; fi &&
        echo "[ TransferUrl = \"$url\"; TransferSuccess = true; TransferTotalBytes = 5 ]" &&
        continue
    echo "[ TransferUrl = \"$url\"; TransferSuccess = false;"
    echo "  TransferError = \"$url is missing, for the key ${url##*=}\" ]"
    exit 1
done < "$2" 1<> "$4"
"""


def write_plugin(path):
    return write_script(path, _BODY)
