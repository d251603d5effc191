/* Embed Lua with its base, coroutine, string and table libraries, and run a control script. */
#include "lauxlib.h"
#include "lualib.h"
#include "runtime.h"

static const char script[] =
    "local Meter = {}; Meter.__index = Meter\n"
    "function Meter:add(n) self.total = self.total + n; return self end\n"
    "local meter, counts, words = setmetatable({total = 0}, Meter), {}, {}\n"
    "for word in (...):gmatch('%a+') do counts[word] = (counts[word] or 0) + 1 end\n"
    "for word in pairs(counts) do words[#words + 1] = word end\n"
    "table.sort(words, function(a, b) return a > b end)\n"
    "for n in coroutine.wrap(function() for n = 1, 100 do coroutine.yield(n) end end) do\n"
    "  meter:add(n)\n"
    "end\n"
    "assert(not pcall(error, {}) and 2 ^ 10 == 1024 and 7 // 2 | 8 == 11)\n"
    "assert(load(string.dump(function() return 42 end))() == 42)\n"
    "assert(string.unpack('>i2', string.pack('>i2', -300)) == -300)\n"
    "emit(table.concat(words, ','):gsub('p', string.upper))\n"
    "emit(('%5d %q'):format(counts.pump, 'a\\n'))\n"
    "collectgarbage()\n"
    "return meter.total\n";

static int emit(lua_State *lua) {
    digest_string(luaL_checkstring(lua, 1));
    return 0;
}

int main(void) {
    static const luaL_Reg libraries[] = {{"_G", luaopen_base},
                                         {"coroutine", luaopen_coroutine},
                                         {"string", luaopen_string},
                                         {"table", luaopen_table}};
    static char text[3000];
    lua_State *lua = luaL_newstate();
    CHECK(lua);
    for (int index = 0; index < 4; index++)
        luaL_requiref(lua, libraries[index].name, libraries[index].func, 1);
    lua_register(lua, "emit", emit);
    CHECK(luaL_loadstring(lua, "x = = 1") == LUA_ERRSYNTAX);
    digest_string(lua_tostring(lua, -1));
    CHECK(luaL_loadstring(lua, script) == LUA_OK);
    sample_text(text, sizeof text);
    lua_pushlstring(lua, text, sizeof text);
    CHECK(lua_pcall(lua, 1, 1, 0) == LUA_OK && lua_tointeger(lua, -1) == 5050);
    lua_close(lua);
    return report();
}
