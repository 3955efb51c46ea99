// Sources include this out of habit: all that it declares is built in.
#pragma once
