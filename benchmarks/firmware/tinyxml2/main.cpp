// Read a configuration, edit a copy of it, print that, and read it back.
#include "runtime.h"
#include "tinyxml2.h"

using namespace tinyxml2;

static const char configuration[] =
    "<?xml version='1.0'?><!DOCTYPE plant><plant name='North &amp; East'><!-- checked -->"
    "<pump id='1' flow='3.5'/><pump id='2' on='true'>40</pump><old>&#x20AC;</old>"
    "<script><![CDATA[a < b]]></script></plant>";

static void edit(XMLElement *plant) {
    plant->DeleteChild(plant->FirstChildElement("old"));
    plant->DeleteAttribute("name");
    plant->InsertFirstChild(plant->GetDocument()->NewComment("edited"));
    for (int id = 3; id <= 20; id++) {
        XMLElement *pump = plant->InsertNewChildElement("pump");
        pump->SetAttribute("id", id);
        pump->SetAttribute("flow", id * 0.25);
        pump->SetText(next_random());
    }
}

int main() {
    XMLDocument original, copy, reread(true, COLLAPSE_WHITESPACE);
    CHECK(original.Parse(configuration, 90) != XML_SUCCESS);
    digest_string(original.ErrorStr());
    CHECK(original.Parse(configuration) == XML_SUCCESS);
    XMLElement *last = original.RootElement()->LastChildElement("pump");
    CHECK(last->BoolAttribute("on") && last->IntText() == 40);
    CHECK(last->PreviousSiblingElement()->DoubleAttribute("flow") == 3.5);

    original.DeepCopy(&copy);
    edit(copy.RootElement());
    XMLPrinter printer;
    copy.Print(&printer);
    digest_string(printer.CStr());
    CHECK(reread.Parse(printer.CStr()) == XML_SUCCESS);
    int sum = 0;
    for (XMLElement *pump = reread.RootElement()->FirstChildElement("pump"); pump;
         pump = pump->NextSiblingElement("pump"))
        sum += pump->IntAttribute("id");
    CHECK(sum == 210);
    return report();
}
